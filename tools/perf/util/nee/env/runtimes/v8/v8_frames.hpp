/* SPDX-License-Identifier: GPL-2.0 */
#ifndef PERF_NEE_ENV_RUNTIMES_V8_V8_FRAMES_HPP
#define PERF_NEE_ENV_RUNTIMES_V8_V8_FRAMES_HPP

#include <memory>

#include "nee/env/environment.hpp"
#include "nee/env/runtimes/frame_reader.hpp"

namespace nee {

// Names JavaScript's frames from the heap of the V8 in that file, if its layout is recognised.
std::shared_ptr<FrameReader> read_v8_frames(const CodeRef &image);

} // namespace nee

#endif
