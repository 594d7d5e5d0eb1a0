// SPDX-License-Identifier: GPL-2.0
#include "nee/bpf/btf_names.hpp"

#include <bpf/bpf.h>
#include <bpf/btf.h>
#include <cerrno>
#include <memory>

#include "nee/base/system.hpp"

namespace nee {
namespace {

using Btf = std::unique_ptr<btf, decltype(&btf__free)>;

btf *kernel_types()
{
	static const Btf types(btf__parse_raw("/sys/kernel/btf/vmlinux"), btf__free);
	return types.get();
}

// A module's types are numbered on from the kernel's.
Btf types_of(uint32_t object, bool &is_kernel)
{
	const Fd fd(bpf_btf_get_fd_by_id(object));
	char name[sizeof("vmlinux") + 1] = "";
	bpf_btf_info info = {};
	uint32_t size = sizeof(info);
	info.name = reinterpret_cast<uintptr_t>(name);
	info.name_len = sizeof(name);
	if (fd && bpf_obj_get_info_by_fd(fd.get(), &info, &size))
		info.kernel_btf = errno == ENOSPC;

	is_kernel = info.kernel_btf && std::string_view(name) == "vmlinux";
	if (!fd || is_kernel)
		return {nullptr, btf__free};
	return {btf__load_from_kernel_by_id_split(object,
						  info.kernel_btf ? kernel_types() : nullptr),
		btf__free};
}

} // namespace

std::string btf_name(uint32_t btf_object, uint32_t type)
{
	bool is_kernel;
	const Btf own = types_of(btf_object, is_kernel);
	const btf *types = is_kernel ? kernel_types() : own.get();
	const btf_type *found = types ? btf__type_by_id(types, type) : nullptr;
	const char *name = found ? btf__name_by_offset(types, found->name_off) : nullptr;
	return name ? name : "";
}

} // namespace nee
