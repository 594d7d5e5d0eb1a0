/* SPDX-License-Identifier: GPL-2.0 */
/*
 * What stubs need of a process's C library.
 *
 * A stub makes system calls to read memory that may not be there, and to learn its thread's id.
 * A process that then confined itself with seccomp would be killed for those, and one that gave
 * up the TSC for reading it. So the library's ways of doing either get jumps too, called guards,
 * which tell all stubs to stop first.
 */
#ifndef PERF_NEE_BACKEND_JUMP_C_LIBRARY_HPP
#define PERF_NEE_BACKEND_JUMP_C_LIBRARY_HPP

#include "nee/backend/jump/patched_process.hpp"
#include "nee/backend/jump/scratch.hpp"

namespace nee {

enum class CLibrary {
	Awaited, // the dynamic linker has not loaded it yet
	Guarded,
	Unguarded, // there is none, or it takes no guards
	Go	   // there is none, and the runtime asks for its threads' ids itself
};

// Whether a file's name begins with one of these.
bool is_named(std::string_view path, std::initializer_list<std::string_view> starts);
bool is_c_library(std::string_view path);

// By device and inode.
using LibraryFiles = std::map<std::pair<uint64_t, uint64_t>, std::shared_ptr<const ElfImage>>;

// Arms the guards if the library is there, and tells the stubs where it keeps a thread's id.
CLibrary guard_c_library(Pause &pause, PatchedProcess &patched, const Scratch &scratch,
			 LibraryFiles &files);

// Where the tool's own C library keeps a thread's id; or zero.
uint32_t own_tid_offset();

} // namespace nee

#endif
