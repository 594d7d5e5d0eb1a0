// SPDX-License-Identifier: GPL-2.0
#include "nee/env/sgx/enclave.hpp"

#include <algorithm>
#include <unistd.h>

#include "nee/base/text.hpp"

namespace nee {

const char *const PRODUCTION_ENCLAVE =
	"a production enclave, which the CPU lets no tool look into; build a debug one, by signing "
	"and launching it with the DEBUG attribute (Open Enclave: Debug=1; Intel's SDK: "
	"DisableDebug 0; Gramine: sgx.debug = true)";

const char *Enclave::mode_name() const
{
	constexpr const char *NAMES[] = {"debug", "production", "simulation"};

	return NAMES[int(mode)];
}

bool machine_has_sgx()
{
	return !access("/sys/class/misc/sgx_enclave", F_OK);
}

// Containers that were made for older drivers give the device the second name.
bool is_enclave_device(std::string_view path)
{
	return ends_with(path, "/dev/sgx_enclave") || ends_with(path, "/dev/sgx/enclave");
}

bool maps_enclave(const Process &process)
{
	return std::any_of(process.mappings().begin(), process.mappings().end(),
			   [](const Mapping &m) { return is_enclave_device(m.path); });
}

} // namespace nee
