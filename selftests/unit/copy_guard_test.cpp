// SPDX-License-Identifier: GPL-2.0
#include <gtest/gtest.h>

#include <algorithm>
#include <cstring>
#include <random>
#include <sys/mman.h>

#include "nee/arch/x86_64/stubs/copy_guard.hpp"

namespace nee::arch {
namespace {

constexpr size_t BYTES = 256, SLOT_BYTES = 8;

struct Table {
	OriginalsHeader header;
	OriginalsEntry entries[BYTES / SLOT_BYTES];
};

// Runs the stub on this CPU, and gives back the address that it has left in the fourth argument.
class Guard {
public:
	explicit Guard(const Table &table)
		: page_(mmap(nullptr, BYTES, PROT_READ | PROT_WRITE | PROT_EXEC,
			     MAP_PRIVATE | MAP_ANONYMOUS, -1, 0))
	{
		Emitter code(0);

		emit_copy_guard(code, uintptr_t(&table));
		code.move(RAX, RCX);
		code.leave_function();
		memcpy(page_, code.finish().data(), code.finish().size());
	}

	Guard(const Guard &) = delete;
	Guard &operator=(const Guard &) = delete;
	~Guard() { munmap(page_, BYTES); }

	const char *operator()(size_t &size, const char *bytes) const
	{
		using Function = const char *(int, int, size_t *, const char *);

		return reinterpret_cast<Function *>(page_)(0, 0, &size, bytes);
	}

private:
	void *page_;
};

TEST(CopyGuard, WhatIsSentIsWhatTheProgramWouldHaveHad)
{
	std::mt19937 random(14);
	Table table;
	const Guard guard(table);

	for (int round = 0; round < 2000; round++) {
		std::string original(BYTES, '\0'), sent;

		std::generate(original.begin(), original.end(), [&] { return random() % 100; });
		std::string memory = original, expected = original;

		table.header = {};
		for (size_t at = 0; at < BYTES; at += SLOT_BYTES) {
			const size_t size = random() % 2 ? 2 : SLOT_BYTES;

			if (random() % 2)
				continue;
			table.entries[table.header.count++] = {uintptr_t(&memory[at]),
							       uintptr_t(&memory[at + size]),
							       uintptr_t(&original[at]), 0x7f7f7f7f,
							       size == 2 ? 0xffff : UINT32_MAX};
			// The program may have written over a jump since.
			if (random() % 4)
				memory.replace(at, size, size, 0x7f);
			else
				expected[at] = memory[at] = 0x7e;
		}
		std::shuffle(table.entries, table.entries + table.header.count, random);

		const size_t start = random() % BYTES, wanted = 1 + random() % (BYTES - start);
		while (sent.size() < wanted) {
			size_t size = wanted - sent.size();
			const char *bytes = guard(size, &memory[start + sent.size()]);

			ASSERT_GT(size, 0U);
			sent.append(bytes, size);
		}
		ASSERT_EQ(sent, expected.substr(start, wanted));
		ASSERT_EQ(bool(table.header.used), sent != memory.substr(start, wanted));
	}
}

} // namespace
} // namespace nee::arch
