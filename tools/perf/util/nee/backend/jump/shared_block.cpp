// SPDX-License-Identifier: GPL-2.0
#include "nee/backend/jump/shared_block.hpp"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "nee/base/text.hpp"

namespace nee {
namespace {

// The first touch of a page of a sparse file can then fail, with SIGBUS.
bool overcommit_is_strict()
{
	static const Result<std::string> mode = read_file("/proc/sys/vm/overcommit_memory");
	return mode && trim(*mode) == "2";
}

} // namespace

OwnMemory::~OwnMemory()
{
	for (const Range &range : mapped_)
		munmap(reinterpret_cast<void *>(range.start), range.size());
}

Mapper OwnMemory::mapper()
{
	return [this](const MemoryRequest &request) -> Result<Range> {
		const Fd file(request.name ? memfd_create(request.name, MFD_ALLOW_SEALING) : -1);
		if (request.name)
			NEE_CHECK(request.prepare(file));
		void *start = mmap(nullptr, request.size,
				   PROT_READ | (request.executable ? PROT_EXEC : PROT_WRITE),
				   file ? MAP_SHARED : MAP_PRIVATE | MAP_ANONYMOUS, file.get(), 0);
		if (start == MAP_FAILED || (!file && madvise(start, request.size, MADV_WIPEONFORK)))
			return fail_errno("cannot map memory");
		return mapped_.emplace_back(
			Range{uintptr_t(start), uintptr_t(start) + request.size});
	};
}

Result<SharedBlock> SharedBlock::map(const Mapper &mapper, const std::string &name, uint64_t size,
				     uint64_t code_address)
{
	SharedBlock block;
	size = (size + PAGE_BYTES - 1) & -PAGE_BYTES;
	const auto prepare = [&](const Fd &file) -> Status {
		struct stat status;
		if (ftruncate(file.get(), size) ||
		    fcntl(file.get(), F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW) ||
		    (overcommit_is_strict() && fallocate(file.get(), 0, 0, size)) ||
		    fstat(file.get(), &status))
			return fail_errno("cannot make memory to share with the process");
		// Another of the target's threads could have got at it before the seal.
		if (uint64_t(status.st_size) != size)
			return fail("the process has resized the memory that it was to share");
		void *bytes =
			mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_SHARED, file.get(), 0);
		if (bytes == MAP_FAILED)
			return fail_errno("cannot map the memory that is shared with the process");
		block.bytes_.reset(static_cast<char *>(bytes),
				   [size](char *at) { munmap(at, size); });
		block.inode_ = status.st_ino;
		// A child that has given up its rights must not write code that its parent runs.
		if (code_address && fcntl(file.get(), F_ADD_SEALS, F_SEAL_FUTURE_WRITE))
			return fail_errno("cannot seal the stubs");
		return {};
	};
	block.range_ =
		NEE_TRY(mapper({size, code_address, bool(code_address), name.c_str(), prepare}));
	return block;
}

bool SharedBlock::is_in(const Process &process) const
{
	const Mapping *mapping = process.mapping_at(range_.start);
	return mapping && mapping->inode == inode_;
}

} // namespace nee
