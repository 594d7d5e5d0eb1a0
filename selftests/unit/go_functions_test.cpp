// SPDX-License-Identifier: GPL-2.0
#include "nee/image/go_functions.hpp"

#include <gtest/gtest.h>
#include <random>
#include <sys/mman.h>
#include <unistd.h>

#include "nee/image/elf_sections.hpp"

namespace nee {
namespace {

std::shared_ptr<const ElfImage> image_of(const std::string &bytes)
{
	Fd file(memfd_create("go", MFD_CLOEXEC));
	EXPECT_EQ(write(file.get(), bytes.data(), bytes.size()), ssize_t(bytes.size()));
	return *ElfImage::open(std::move(file), "go", [](const std::string &) -> Result<Fd> {
		return Error{"", ENOENT};
	});
}

class GoTable : public testing::Test {
protected:
	void SetUp() override
	{
		const auto read = read_file(BUILD_FOLDER "/selftests/debuginfo/go-stripped");
		ASSERT_TRUE(read) << read.error().message;
		program = *read;
		const auto image = image_of(program);
		const std::vector<Section> sections = sections_of(image->handle());
		start = section_named(sections, ".gopclntab")->sh_offset;
		size = section_named(sections, ".gopclntab")->sh_size;
	}

	std::string program;
	uint64_t start = 0, size = 0;
};

TEST_F(GoTable, OfAnUnknownFormatIsNamed)
{
	program[start] = '\xf2';
	const auto image = image_of(program);
	EXPECT_FALSE(image->go_functions());
	ASSERT_EQ(image->debug_problems().size(), 1U);
	EXPECT_NE(image->debug_problems()[0].find(".gopclntab"), std::string::npos);
}

TEST_F(GoTable, ThatIsDamagedNamesOnlyCode)
{
	constexpr uint64_t HEADER_BYTES = 72;
	std::mt19937_64 random(1);
	for (int round = 0; round < 40; round++) {
		std::string bytes = program;
		if (round % 2)
			bytes[start + random() % HEADER_BYTES] = random();
		for (int change = 0; change < round * round; change++)
			bytes[start + random() % size] = random();

		const auto image = image_of(bytes);
		for (const Symbol &symbol : image->symbols()) {
			if (symbol.kind == Symbol::Kind::Code) {
				ASSERT_FALSE(image->bytes_at({symbol.address,
							      symbol.address + symbol.size})
						     .empty());
			}
		}
		if (image->go_functions())
			image->go_functions()->inlined_calls();
		else
			EXPECT_FALSE(image->debug_problems().empty());
	}
}

} // namespace
} // namespace nee
