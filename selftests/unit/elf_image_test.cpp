// SPDX-License-Identifier: GPL-2.0
#include <algorithm>
#include <fcntl.h>
#include <fstream>
#include <gtest/gtest.h>
#include <sys/stat.h>
#include <unistd.h>

#include "nee/image/elf.hpp"

namespace nee {
namespace {

// A copy of this program, which is large enough to be read on demand.
class OpenImage : public testing::Test {
protected:
	void SetUp() override
	{
		path = testing::TempDir() + "elf-image-" + std::to_string(getpid());
		original = *read_file("/proc/self/exe");
		overwrite(original);
		// So that a write within the same tick of the clock shows.
		set_time(1);
		image = *ElfImage::open(path);
	}

	void TearDown() override { unlink(path.c_str()); }

	void overwrite(const std::string &bytes) const { std::ofstream(path) << bytes; }

	void set_time(time_t seconds) const
	{
		const timespec times[] = {{seconds, 0}, {seconds, 0}};
		ASSERT_EQ(utimensat(AT_FDCWD, path.c_str(), times, 0), 0);
	}

	bool has_main() const
	{
		return std::any_of(image->symbols().begin(), image->symbols().end(),
				   [](const Symbol &symbol) { return symbol.name == "main"; });
	}

	std::string path, original;
	std::shared_ptr<const ElfImage> image;
};

TEST_F(OpenImage, KeepsItsSymbolsWhenTruncated)
{
	overwrite("");
	EXPECT_TRUE(has_main());
	EXPECT_TRUE(image->bytes().empty());
	EXPECT_FALSE(image->is_unchanged_at(path));
}

TEST_F(OpenImage, NeverGivesTheNewBytes)
{
	overwrite(std::string(original.size(), 'x'));
	EXPECT_TRUE(image->bytes().empty());
}

TEST_F(OpenImage, IsNotMisledByATimeThatWasSetBack)
{
	// The change time cannot be set, so wait for its clock to move.
	struct stat before, after;
	stat(path.c_str(), &before);
	do {
		overwrite(std::string(original.size(), 'x'));
		set_time(1);
		stat(path.c_str(), &after);
	} while (after.st_ctim.tv_nsec == before.st_ctim.tv_nsec);
	EXPECT_TRUE(image->bytes().empty());
}

TEST_F(OpenImage, KeepsWhatHasBeenRead)
{
	const std::string_view bytes = image->bytes();
	overwrite("");
	EXPECT_TRUE(bytes == original && image->bytes() == original);
}

TEST_F(OpenImage, OutlastsItsName)
{
	EXPECT_TRUE(image->is_unchanged_at(path));
	unlink(path.c_str());
	overwrite("another file");
	EXPECT_TRUE(image->bytes() == original);
	EXPECT_FALSE(image->is_unchanged_at(path));
}

} // namespace
} // namespace nee
