/* SPDX-License-Identifier: GPL-2.0 */
#ifndef PERF_NEE_BACKEND_JUMP_SHARED_BLOCK_HPP
#define PERF_NEE_BACKEND_JUMP_SHARED_BLOCK_HPP

#include <memory>

#include "nee/target/stopped_process.hpp"

namespace nee {

// Maps memory into a target.
using Mapper = std::function<Result<Range>(const MemoryRequest &)>;

// Maps into the tool itself, which lets it run stubs. The memory goes with this object.
class OwnMemory {
public:
	OwnMemory() = default;
	OwnMemory(const OwnMemory &) = delete;
	OwnMemory &operator=(const OwnMemory &) = delete;
	~OwnMemory();

	Mapper mapper();

private:
	std::vector<Range> mapped_;
};

// Memory that both the tool and a target map, as will the target's children. Its size is
// sealed, so no access to it can fault. If it is code, only the tool can write it; otherwise
// nothing in it can be trusted.
class SharedBlock {
public:
	// It is code if an address is given for it.
	static Result<SharedBlock> map(const Mapper &mapper, const std::string &name, uint64_t size,
				       uint64_t code_address = 0);

	// In the target.
	const Range &range() const { return range_; }
	uint64_t address(uint64_t offset) const { return range_.start + offset; }
	// False in a child that was forked before it was mapped.
	bool is_in(const Process &process) const;

	char *bytes(uint64_t offset) const { return bytes_.get() + offset; }
	uint64_t load(uint64_t offset) const
	{
		return __atomic_load_n(word(offset), __ATOMIC_ACQUIRE);
	}
	void store(uint64_t offset, uint64_t value) const
	{
		__atomic_store_n(word(offset), value, __ATOMIC_RELEASE);
	}
	// Leaves zero.
	uint64_t take(uint64_t offset) const
	{
		return load(offset) ? __atomic_exchange_n(word(offset), 0, __ATOMIC_SEQ_CST) : 0;
	}

private:
	uint64_t *word(uint64_t offset) const
	{
		return reinterpret_cast<uint64_t *>(bytes(offset));
	}

	Range range_;
	uint64_t inode_ = 0;
	std::shared_ptr<char> bytes_;
};

} // namespace nee

#endif
