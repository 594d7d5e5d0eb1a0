// SPDX-License-Identifier: GPL-2.0
#include "nee/image/file_copy.hpp"

#include <algorithm>
#include <cerrno>
#include <cstring>
#include <sys/mman.h>
#include <unistd.h>

#include "nee/base/text.hpp"
#include "nee/image/elf_sections.hpp"

namespace nee {
namespace {

constexpr uint64_t CHUNK = 64 << 10;
// A file up to this size is copied whole, so that it holds no descriptor.
constexpr uint64_t SMALL_FILE = 512 << 10;

bool operator==(const timespec &a, const timespec &b)
{
	return a.tv_sec == b.tv_sec && a.tv_nsec == b.tv_nsec;
}

// Whether libelf or libdw reads the section by itself.
bool is_table(const Section &section)
{
	if (section.sh_type != SHT_PROGBITS)
		return section.sh_type != SHT_NOBITS;
	return starts_with(section.name, ".eh_frame") || section.name == ".debug_frame" ||
	       section.name == ".debug_sup" || starts_with(section.name, ".gnu_debug");
}

} // namespace

Result<std::unique_ptr<FileCopy>> FileCopy::open(Fd fd, const std::string &path)
{
	std::unique_ptr<FileCopy> file(new FileCopy);
	file->path_ = path;
	file->fd_ = std::move(fd);

	// This keeps libelf from mapping an archive, or from reading what it cannot map.
	char magic[SELFMAG];
	if (!fstat(file->fd_.get(), &file->opened_) &&
	    pread(file->fd_.get(), magic, SELFMAG, 0) == SELFMAG &&
	    !memcmp(magic, ELFMAG, SELFMAG)) {
		elf_version(EV_CURRENT);
		file->elf_ = elf_begin(file->fd_.get(), ELF_C_READ_MMAP, nullptr);
	}
	if (elf_kind(file->elf_) != ELF_K_ELF)
		return fail("%s is not an ELF file", path.c_str());
	elf_cntl(file->elf_, ELF_C_FDDONE);
	file->mapping_ = elf_rawfile(file->elf_, &file->size_);
	if (!file->mapping_)
		return fail("cannot map %s", path.c_str());

	file->chunks_left_ = (file->size_ + CHUNK - 1) / CHUNK;
	file->copied_.resize(file->chunks_left_);
	NEE_CHECK(file->size_ <= SMALL_FILE ? file->copy(0, file->size_) : file->copy_tables());
	return file;
}

FileCopy::~FileCopy()
{
	elf_end(elf_);
}

// Each step copies what the next one reads.
Status FileCopy::copy_tables()
{
	GElf_Ehdr header = {};
	size_t section_count = 0, segment_count = 0, names = 0;
	NEE_CHECK(copy(0, sizeof(header)));
	gelf_getehdr(elf_, &header);
	NEE_CHECK(copy(header.e_shoff, sizeof(GElf_Shdr)));
	elf_getshdrnum(elf_, &section_count);
	NEE_CHECK(copy(header.e_shoff, section_count * sizeof(GElf_Shdr)));
	elf_getphdrnum(elf_, &segment_count);
	NEE_CHECK(copy(header.e_phoff, segment_count * sizeof(GElf_Phdr)));

	GElf_Shdr name_table;
	if (!elf_getshdrstrndx(elf_, &names) && gelf_getshdr(elf_getscn(elf_, names), &name_table))
		NEE_CHECK(copy(name_table.sh_offset, name_table.sh_size));
	for (const Section &section : sections_of(elf_)) {
		if (is_table(section))
			NEE_CHECK(copy(section.sh_offset, section.sh_size));
	}
	// Without sections, libdw takes .eh_frame to reach to the end of the file.
	return section_count ? Status() : copy(0, size_);
}

// What lies past the end of the file is left out.
Status FileCopy::copy(uint64_t offset, uint64_t size)
{
	if (offset >= size_ || !size)
		return {};
	const size_t end = (offset + std::min(size, size_ - offset) + CHUNK - 1) / CHUNK;

	for (size_t first = offset / CHUNK, last; first < end; first = last + 1) {
		last = std::find(copied_.begin() + first, copied_.begin() + end, true) -
		       copied_.begin();
		if (first == last)
			continue;
		char *const place = mapping_ + first * CHUNK;
		const uint64_t length = std::min(last * CHUNK, size_) - first * CHUNK;
		if (mmap(place, length, PROT_READ | PROT_WRITE,
			 MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED | MAP_POPULATE, -1,
			 0) == MAP_FAILED)
			return fail_errno("cannot read %s", path_.c_str());
		NEE_CHECK(read_from_file(first * CHUNK, length, place));
		std::fill(copied_.begin() + first, copied_.begin() + last, true);
		chunks_left_ -= last - first;
	}
	if (!chunks_left_)
		fd_.reset();
	return {};
}

// A write sets the file's times before it changes any byte, so they are checked afterwards.
Status FileCopy::read_from_file(uint64_t offset, uint64_t size, char *to) const
{
	uint64_t done = 0;
	for (ssize_t got = 1; got && done < size; done += std::max<ssize_t>(got, 0)) {
		got = pread(fd_.get(), to + done, size - done, offset + done);
		if (got < 0 && errno != EINTR)
			return fail_errno("cannot read %s", path_.c_str());
	}
	if (done < size || !is_unchanged(fd_.get()))
		return fail("%s has been overwritten since it was opened", path_.c_str());
	return {};
}

bool FileCopy::is_unchanged(int fd) const
{
	struct stat now;
	if (fstat(fd, &now) || now.st_dev != opened_.st_dev || now.st_ino != opened_.st_ino ||
	    uint64_t(now.st_size) != size_ || !(now.st_mtim == opened_.st_mtim))
		return false;
	if (now.st_ctim == opened_.st_ctim || !copied_.front())
		return true;
	// Either it was renamed or unlinked, or cp -p has set the time back. Its start, which has
	// the build id, tells which.
	std::string start(std::min(size_, CHUNK), '\0');
	return pread(fd, start.data(), start.size(), 0) == ssize_t(start.size()) &&
	       !memcmp(start.data(), mapping_, start.size());
}

bool FileCopy::is_unchanged_at(const std::string &path) const
{
	const Result<Fd> file = open_regular(path);
	return file && is_unchanged(file->get());
}

std::string_view FileCopy::bytes(uint64_t offset, uint64_t size)
{
	if (offset > size_ || size > size_ - offset || !copy(offset, size))
		return {};
	return {mapping_ + offset, size};
}

Status FileCopy::read(uint64_t offset, uint64_t size, char *to) const
{
	if (offset > size_ || size > size_ - offset)
		return fail("%s is truncated", path_.c_str());
	const auto end = copied_.begin() + (offset + size + CHUNK - 1) / CHUNK;
	if (std::find(copied_.begin() + offset / CHUNK, end, false) != end)
		return read_from_file(offset, size, to);
	memcpy(to, mapping_ + offset, size);
	return {};
}

} // namespace nee
