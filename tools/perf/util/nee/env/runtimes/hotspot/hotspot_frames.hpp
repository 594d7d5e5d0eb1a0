/* SPDX-License-Identifier: GPL-2.0 */
#ifndef PERF_NEE_ENV_RUNTIMES_HOTSPOT_HOTSPOT_FRAMES_HPP
#define PERF_NEE_ENV_RUNTIMES_HOTSPOT_HOTSPOT_FRAMES_HPP

#include "nee/env/environment.hpp"
#include "nee/env/runtimes/frame_reader.hpp"

namespace nee {

// Null unless the image is libjvm.
std::shared_ptr<FrameReader> read_hotspot_frames(const CodeUnit &image);

} // namespace nee

#endif
