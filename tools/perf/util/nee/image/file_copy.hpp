/* SPDX-License-Identifier: GPL-2.0 */
/*
 * An ELF file that may be overwritten or truncated while it is open.
 *
 * libelf maps the file, and a mapping shows whatever the file holds now, or raises SIGBUS past its
 * new end. So each part of the mapping is replaced with a private copy before it is used, and a
 * copy counts only if the file has not changed by the time that it is complete. The headers and
 * the tables that libelf reads by itself are copied at once, and the rest on demand.
 *
 * A lease would tell of a change beforehand, but it makes the writer wait, or fail.
 */
#ifndef PERF_NEE_IMAGE_FILE_COPY_HPP
#define PERF_NEE_IMAGE_FILE_COPY_HPP

#include <memory>
#include <string>
#include <string_view>
#include <sys/stat.h>
#include <vector>

#include "nee/base/result.hpp"
#include "nee/base/system.hpp"

struct Elf;

namespace nee {

class FileCopy {
public:
	// `path` names the file in messages. The file may be any kind of 64-bit ELF.
	static Result<std::unique_ptr<FileCopy>> open(Fd fd, const std::string &path);
	FileCopy(const FileCopy &) = delete;
	FileCopy &operator=(const FileCopy &) = delete;
	~FileCopy();

	const std::string &path() const { return path_; }
	Elf *handle() const { return elf_; }
	uint64_t size() const { return size_; }
	// Valid as long as this object. Empty if it is not in the file, or the file has changed.
	std::string_view bytes(uint64_t offset, uint64_t size);
	// The same bytes, for a caller that has its own place for them.
	Status read(uint64_t offset, uint64_t size, char *to) const;
	bool is_unchanged_at(const std::string &path) const;

private:
	FileCopy() = default;
	Status copy_tables();
	Status copy(uint64_t offset, uint64_t size);
	Status read_from_file(uint64_t offset, uint64_t size, char *to) const;
	bool is_unchanged(int fd) const;

	std::string path_;
	Fd fd_; // closed once everything is copied
	struct stat opened_ = {};
	Elf *elf_ = nullptr;
	char *mapping_ = nullptr;
	uint64_t size_ = 0;
	std::vector<bool> copied_; // for each chunk
	size_t chunks_left_ = 0;
};

} // namespace nee

#endif
