// SPDX-License-Identifier: GPL-2.0
#include "nee/bpf/attach_points.hpp"

#include <bpf/bpf.h>
#include <bpf/libbpf.h>
#include <cinttypes>
#include <climits>
#include <fcntl.h>
#include <fts.h>
#include <net/if.h>
#include <unistd.h>

#include "nee/base/system.hpp"
#include "nee/base/text.hpp"
#include "nee/bpf/btf_names.hpp"
#include "nee/bpf/probe_label.hpp"
#include "nee/bpf/tc_filters.hpp"

namespace nee {
namespace {

constexpr size_t MAX_PROGRAMS_A_HOOK = 64;

template <typename Info>
bool describe(const Fd &object, Info &info)
{
	uint32_t size = sizeof(info);
	return !bpf_obj_get_info_by_fd(object.get(), &info, &size);
}

std::string attach_type_name(uint32_t type)
{
	std::string_view name = libbpf_bpf_attach_type_str(bpf_attach_type(type)) ?: "link";
	consume(name, "trace_");
	return std::string(name == "lsm_mac" ? "lsm" : name == "raw_tp" ? "tp_btf" : name);
}

std::string interface_name(uint32_t index)
{
	char name[IF_NAMESIZE];
	return if_indextoname(index, name) ? name : format("interface %u", index);
}

std::string tcx_text(uint32_t side, uint32_t interface)
{
	return (side == BPF_TCX_INGRESS ? "tcx_ingress " : "tcx_egress ") +
	       interface_name(interface);
}

std::string place(const char *kind, const std::string &name, uint64_t offset)
{
	return format("%s %s", kind, name.c_str()) + (offset ? format("+%#" PRIx64, offset) : "");
}

// Asks again, now with room for the name that this kind of link has.
std::string name_in(const Fd &link, bpf_link_info &info, __u64 &address, __u32 &size)
{
	char name[PATH_MAX] = "";
	address = reinterpret_cast<uintptr_t>(name);
	size = sizeof(name);
	describe(link, info);
	address = 0;
	return name;
}

// The target is a BTF object of the kernel's, or else another program.
std::string traced_function(const bpf_link_info &link)
{
	const Fd traced(bpf_prog_get_fd_by_id(link.prog_id));
	bpf_prog_info program = {}, target = {};
	const uint32_t object = link.tracing.target_obj_id, type = link.tracing.target_btf_id;

	if (describe(traced, program) && !program.attach_btf_obj_id &&
	    describe(Fd(bpf_prog_get_fd_by_id(object)), target))
		return format("%s of program %u", btf_name(target.btf_id, type).c_str(), object);
	const std::string name = btf_name(object, type);
	std::string_view hook = name;
	consume(hook, "bpf_lsm_");
	return std::string(hook);
}

// Empty before Linux 6.6, where such a link says nothing; add_perf_events() finds the place.
std::string perf_link_text(const Fd &link, bpf_link_info &info)
{
	auto &event = info.perf_event;
	switch (event.type) {
	case BPF_PERF_EVENT_TRACEPOINT:
		return "tracepoint " +
		       name_in(link, info, event.tracepoint.tp_name, event.tracepoint.name_len);
	case BPF_PERF_EVENT_KPROBE:
	case BPF_PERF_EVENT_KRETPROBE: {
		const auto name =
			name_in(link, info, event.kprobe.func_name, event.kprobe.name_len);
		return place(event.type == BPF_PERF_EVENT_KPROBE ? "kprobe" : "kretprobe", name,
			     name.empty() ? event.kprobe.addr : event.kprobe.offset);
	}
	case BPF_PERF_EVENT_UPROBE:
	case BPF_PERF_EVENT_URETPROBE: {
		const auto name =
			name_in(link, info, event.uprobe.file_name, event.uprobe.name_len);
		return place(event.type == BPF_PERF_EVENT_UPROBE ? "uprobe" : "uretprobe", name,
			     event.uprobe.offset);
	}
	case BPF_PERF_EVENT_EVENT:
		return format("perf_event type %u, config %#llx", event.event.type,
			      event.event.config);
	default:
		return "";
	}
}

std::string link_text(const Fd &link, bpf_link_info &info)
{
	switch (uint32_t(info.type)) {
	case BPF_LINK_TYPE_RAW_TRACEPOINT:
		return "raw_tracepoint " + name_in(link, info, info.raw_tracepoint.tp_name,
						   info.raw_tracepoint.tp_name_len);
	case BPF_LINK_TYPE_TRACING:
		return attach_type_name(info.tracing.attach_type) + " " + traced_function(info);
	case BPF_LINK_TYPE_PERF_EVENT:
		return perf_link_text(link, info);
	case BPF_LINK_TYPE_CGROUP:
		return ""; // add_cgroups() finds it, with the cgroup's path
	case BPF_LINK_TYPE_ITER:
		return "iter " +
		       name_in(link, info, info.iter.target_name, info.iter.target_name_len);
	case BPF_LINK_TYPE_NETNS:
		return format("%s net:[%u]", attach_type_name(info.netns.attach_type).c_str(),
			      info.netns.netns_ino);
	case BPF_LINK_TYPE_XDP:
		return "xdp " + interface_name(info.xdp.ifindex);
	case BPF_LINK_TYPE_TCX:
		return tcx_text(info.tcx.attach_type, info.tcx.ifindex);
	case BPF_LINK_TYPE_NETKIT:
		return "netkit " + interface_name(info.netkit.ifindex);
	case BPF_LINK_TYPE_NETFILTER:
		return format("netfilter family %u, hook %u", info.netfilter.pf,
			      info.netfilter.hooknum);
	case BPF_LINK_TYPE_KPROBE_MULTI:
		return format("kprobe_multi %u functions", info.kprobe_multi.count);
	case BPF_LINK_TYPE_UPROBE_MULTI:
		return format("uprobe_multi %u places", info.uprobe_multi.count);
	default:
		return format("link %u, of type %u", info.id, info.type);
	}
}

void add_links(AttachPoints &points)
{
	for (uint32_t id = 0; !bpf_link_get_next_id(id, &id);) {
		const Fd link(bpf_link_get_fd_by_id(id));
		bpf_link_info info = {};
		if (!describe(link, info))
			continue;
		if (const std::string text = link_text(link, info); !text.empty())
			points[info.prog_id].insert(text);
	}
}

// PERF_EVENT_IOC_SET_BPF makes no link, so every process's descriptors are asked.
void add_perf_events(AttachPoints &points)
{
	const char *const kinds[] = {"raw_tracepoint", "tracepoint", "kprobe",
				     "kretprobe",      "uprobe",     "uretprobe"};

	for (const pid_t pid : list_ids("/proc")) {
		for (const int fd : list_ids(format("/proc/%d/fd", pid))) {
			char name[PATH_MAX] = "";
			__u32 size = sizeof(name), program, kind;
			__u64 offset, address;
			if (!bpf_task_fd_query(pid, fd, 0, name, &size, &program, &kind, &offset,
					       &address) &&
			    kind < std::size(kinds))
				points[program].insert(
					place(kinds[kind], name, *name ? offset : address));
		}
	}
}

// Some programs are on tcx without a link.
void add_tcx(AttachPoints &points, const struct if_nameindex &interface)
{
	for (const bpf_attach_type side : {BPF_TCX_INGRESS, BPF_TCX_EGRESS}) {
		uint32_t ids[MAX_PROGRAMS_A_HOOK], count = std::size(ids);
		if (bpf_prog_query(int(interface.if_index), side, 0, nullptr, ids, &count))
			continue;
		while (count--)
			points[ids[count]].insert(tcx_text(side, interface.if_index));
	}
}

// Nor has a program that was attached through netlink.
void add_interfaces(AttachPoints &points)
{
	struct if_nameindex *all = if_nameindex();
	if (!all)
		return;
	for (const struct if_nameindex *one = all; one->if_index; one++) {
		bpf_xdp_query_opts query = {};
		query.sz = sizeof(query);
		bpf_xdp_query(int(one->if_index), 0, &query);
		for (const uint32_t id : {query.skb_prog_id, query.drv_prog_id, query.hw_prog_id}) {
			if (id)
				points[id].insert(format("xdp %s", one->if_name));
		}
		add_tcx(points, *one);
	}
	if_freenameindex(all);
	for (const TcFilter &filter : tc_filters())
		points[filter.program].insert(
			format("tc_%s %s", filter.side, interface_name(filter.interface).c_str()));
}

void add_probes(AttachPoints &points)
{
	for (uint32_t id = 0; !bpf_prog_get_next_id(id, &id);) {
		for (const std::string &event : probe_labels_of(Fd(bpf_prog_get_fd_by_id(id))))
			points[id].insert("probe " + event);
	}
}

void add_cgroup(AttachPoints &points, const char *path)
{
	const Fd folder(open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC));
	for (uint32_t type = 0; type < __MAX_BPF_ATTACH_TYPE; type++) {
		const std::string name = attach_type_name(type);
		uint32_t ids[MAX_PROGRAMS_A_HOOK], count = std::size(ids);
		if (!contains(name, "cgroup") ||
		    bpf_prog_query(folder.get(), bpf_attach_type(type), 0, nullptr, ids, &count))
			continue;
		while (count--)
			points[ids[count]].insert(name + " " + path);
	}
}

void add_cgroups(AttachPoints &points)
{
	char root[] = "/sys/fs/cgroup";
	char *roots[] = {root, nullptr};
	FTS *tree = fts_open(roots, FTS_PHYSICAL | FTS_NOCHDIR | FTS_NOSTAT, nullptr);
	if (!tree)
		return;
	while (const FTSENT *entry = fts_read(tree)) {
		if (entry->fts_info == FTS_D)
			add_cgroup(points, entry->fts_path);
	}
	fts_close(tree);
}

} // namespace

AttachPoints tail_call_points()
{
	AttachPoints points;
	for (uint32_t id = 0; !bpf_map_get_next_id(id, &id);) {
		const Fd map(bpf_map_get_fd_by_id(id));
		bpf_map_info info = {};
		if (!describe(map, info) || info.type != BPF_MAP_TYPE_PROG_ARRAY)
			continue;
		for (uint32_t slot = 0, program; slot < info.max_entries; slot++) {
			if (!bpf_map_lookup_elem(map.get(), &slot, &program))
				points[program].insert(format("tail_call %s[%u]", info.name, slot));
		}
	}
	return points;
}

AttachPoints attach_points()
{
	AttachPoints points = tail_call_points();
	add_links(points);
	add_perf_events(points);
	add_interfaces(points);
	add_cgroups(points);
	add_probes(points);
	return points;
}

} // namespace nee
