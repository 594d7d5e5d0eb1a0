/* SPDX-License-Identifier: GPL-2.0 */
/*
 * A library for LD_PRELOAD, which lets CPython have trampolines without running out of C stack.
 *
 * Alone, a Python call takes no C frame. Through a trampoline it takes several, and before 3.14
 * also two units of the thread's C recursion limit. So the library puts a frame evaluator before
 * Python's own. That gives the units back, and once a thread has used a quarter of its stack, it
 * leaves the interpreter without trampolines until that call returns. The first time, it lists
 * PYTHON_TOO_DEEP in the perf map.
 *
 * As it is loaded, the library removes its file, and its path from the end of LD_PRELOAD. While
 * each main interpreter starts, it runs a script, which is given two functions:
 *
 *   pause()   puts Python's own evaluator back; the first call takes the current one for that
 *   resume()  undoes one pause()
 */
#ifndef PERF_NEE_ARCH_X86_64_PAYLOADS_PYTHON_GUARD_HPP
#define PERF_NEE_ARCH_X86_64_PAYLOADS_PYTHON_GUARD_HPP

#include <string>
#include <string_view>

namespace nee::arch {

constexpr std::string_view PYTHON_TOO_DEEP = "py::[too deep for names]";

// The bytes of the library. Its path may have up to 63 bytes, and the script 2,047.
std::string python_guard(std::string_view path, std::string_view script);

} // namespace nee::arch

#endif
