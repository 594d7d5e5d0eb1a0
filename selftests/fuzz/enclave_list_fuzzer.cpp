// SPDX-License-Identifier: GPL-2.0
#include "fuzz.hpp"

#include <climits>

#include "nee/env/sgx/debugger_lists.hpp"

// The input is the target's memory, and starts with the head of each runtime's list.
void nee::fuzz(std::string_view input)
{
	const Process process = process_holding(input);
	uint64_t head = MEMORY_BASE;
	for (const EnclaveSdk runtime :
	     {EnclaveSdk::OpenEnclave, EnclaveSdk::IntelSdk, EnclaveSdk::Gramine}) {
		DebuggerList list;
		read_debugger_list(process, {runtime, head}, list);
		head += sizeof(head);
		assert(list.images.size() <= input.size());
		for (const ListedImage &image : list.images) {
			const std::string path = read_path(process, image);
			assert(path.size() <= PATH_MAX && path.find('\0') == std::string::npos);
			assert(!image.simulation ||
			       image.simulation->end >= image.simulation->start);
		}
	}
}
