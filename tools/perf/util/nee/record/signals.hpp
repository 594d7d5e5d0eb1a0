/* SPDX-License-Identifier: GPL-2.0 */
#ifndef PERF_NEE_RECORD_SIGNALS_HPP
#define PERF_NEE_RECORD_SIGNALS_HPP

namespace nee {

// From now on, a second Ctrl-C or kill, a hang-up, a closed pipe or a limit on file
// size cannot end the tool and so cost the recording. A session still hears of those
// that are meant for it. Call it once the command has been forked.
void outlast_signals();

// From now on, Ctrl-C prints that the file is being finished, and SIGTERM is put off.
void announce_finishing();

// The recording is safe, so from now on Ctrl-C and SIGTERM end the tool again. It ends at once
// if SIGTERM came while the file was being finished.
void yield_to_signals();

} // namespace nee

#endif
