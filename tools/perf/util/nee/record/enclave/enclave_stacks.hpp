/* SPDX-License-Identifier: GPL-2.0 */
#ifndef PERF_NEE_RECORD_ENCLAVE_ENCLAVE_STACKS_HPP
#define PERF_NEE_RECORD_ENCLAVE_ENCLAVE_STACKS_HPP

#include "nee/record/enclave/enclave_states.hpp"

namespace nee {

// Unwinds from one SSA frame, onto the thread's other stacks and through the registers that
// its runtime has saved for an exception handler.
UnwoundStack unwind_in_enclave(Unwinder &unwinder, const EnclaveFrame &state,
			       const Unwinder::Locator &locate);

} // namespace nee

#endif
