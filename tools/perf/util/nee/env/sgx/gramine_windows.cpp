// SPDX-License-Identifier: GPL-2.0
#include "nee/env/sgx/gramine_windows.hpp"

#include "nee/arch/x86_64/decoder.hpp"
#include "nee/base/text.hpp"
#include "nee/env/sgx/gramine.hpp"
#include "nee/image/elf_sections.hpp"
#include "nee/image/flow/file_windows.hpp"
#include "nee/image/flow/slots.hpp"

namespace nee {
namespace {

// The jump of the one entry that its procedure linkage table has for the function, or zero.
uint64_t import_of(const CodeUnit &image, std::string_view function)
{
	const ElfImage &elf = *image.source->elf;
	std::vector<uint64_t> slots;
	Decoder decoder{};

	for_each_slot(elf, [&](const Slot &slot) {
		if (slot.name == function)
			slots.push_back(slot.address);
	});
	for (const Section &section : sections_of(elf.handle())) {
		if (slots.size() != 1 || (section.name != ".plt" && section.name != ".plt.sec"))
			continue;
		for (Range left = section.range();
		     const auto step = decoder.decode(elf.bytes_at(left), left.start);) {
			if (step->first.is_fixed_memory() && step->first.value == slots[0])
				return left.start + image.bias;
			left.start += step->size;
		}
	}
	return 0;
}

struct GramineImages {
	explicit GramineImages(const ProcessCode &code)
	{
		for (const CodeRef &image : code.images()) {
			if (image->source->mapped_file)
				continue;
			if (Gramine::is_pal(*image->source->elf)) {
				os.pal = *image;
			} else if (Gramine::is_library_os(*image)) {
				os.image = *image;
				os.write_site = import_of(*image, "PalStreamWrite");
				os.windows = windows_in_file(image->source->elf, image->bias,
							     Loader::Enclave);
			}
		}
	}

	LibraryOs os;
};

class NoWindows final : public WindowFinder {
public:
	explicit NoWindows(const char *cause) : cause_(cause) {}

	Result<JumpWindow> find(uint64_t, const WindowLimits &) const override { return check(); }
	Result<const LibraryOs *> library_os() const override { return check(); }

private:
	Error check() const { return fail("%s", cause_); }

	const char *cause_;
};

class ProgramWindows final : public WindowFinder {
public:
	ProgramWindows(std::shared_ptr<const WindowFinder> file, LibraryOs os)
		: file_(std::move(file)), os_(std::move(os))
	{
	}

	Result<JumpWindow> find(uint64_t site, const WindowLimits &limits) const override
	{
		return file_->find(site, limits);
	}

	Result<const LibraryOs *> library_os() const override { return &os_; }

private:
	std::shared_ptr<const WindowFinder> file_;
	LibraryOs os_;
};

} // namespace

std::shared_ptr<const WindowFinder> windows_in_enclave(const ProcessCode &code,
						       const CodeUnit &image)
{
	const LibraryOs &os = code.cached<GramineImages>().os;
	auto file = windows_in_file(image.source->elf, image.bias, Loader::Enclave);

	if (!os.pal.size())
		return file;
	// It would take a stub behind the PAL's text for the program, and deliver a signal there.
	// The library OS starts and ends a system call on the program's stack.
	if (image.overlaps(os.pal) || image.overlaps(os.image))
		return std::make_shared<NoWindows>(
			"Gramine knows its own code by address, and changes stacks there");
	// It goes on to clear the bytes behind the text.
	if (image.held)
		return std::make_shared<NoWindows>("Gramine is still loading its image");
	if (!os.write_site)
		return std::make_shared<NoWindows>(
			"this build of Gramine could copy a jump into a child's enclave");
	return std::make_shared<ProgramWindows>(std::move(file), os);
}

} // namespace nee
