// SPDX-License-Identifier: GPL-2.0
/* Such a filter has no link, and libbpf can ask only for one whose handle is known. */
#include "nee/bpf/tc_filters.hpp"

#include <cstring>
#include <functional>
#include <linux/pkt_cls.h>
#include <linux/pkt_sched.h>
#include <string_view>
#include <sys/socket.h>

#include "nee/base/system.hpp"

// Last: it brings in perf's <linux/kernel.h>, whose macros break the standard library's headers.
#include <linux/rtnetlink.h>

namespace nee {
namespace {

constexpr size_t REPLY_BYTES = 64 << 10;

// Empty if there is none of that type.
std::string_view find_attribute(std::string_view attributes, uint16_t type)
{
	for (rtattr header; attributes.size() >= sizeof(header);) {
		memcpy(&header, attributes.data(), sizeof(header));
		if (header.rta_len < sizeof(header) || header.rta_len > attributes.size())
			break;
		if ((header.rta_type & NLA_TYPE_MASK) == type)
			return attributes.substr(sizeof(header), header.rta_len - sizeof(header));
		attributes.remove_prefix(
			std::min<size_t>(RTA_ALIGN(header.rta_len), attributes.size()));
	}
	return {};
}

bool is_of_kind(std::string_view attributes, std::string_view kind)
{
	const std::string_view name = find_attribute(attributes, TCA_KIND);
	return name.substr(0, name.find('\0')) == kind;
}

using Visitor = std::function<void(const tcmsg &object, std::string_view attributes)>;

void dump(uint16_t type, const tcmsg &which, const Visitor &visit)
{
	const Fd route(socket(AF_NETLINK, SOCK_RAW | SOCK_CLOEXEC, NETLINK_ROUTE));
	const struct {
		nlmsghdr header;
		tcmsg which;
	} request = {{sizeof(request), type, NLM_F_REQUEST | NLM_F_DUMP, 0, 0}, which};
	std::string buffer(REPLY_BYTES, '\0');

	if (send(route.get(), &request, sizeof(request), 0) < 0)
		return;
	for (ssize_t size; (size = recv(route.get(), buffer.data(), buffer.size(), 0)) > 0;) {
		for (std::string_view rest(buffer.data(), size); !rest.empty();) {
			auto reply = request;
			constexpr size_t HEAD = sizeof(reply);
			if (rest.size() < HEAD)
				return;
			memcpy(&reply, rest.data(), HEAD);
			const size_t length = reply.header.nlmsg_len;
			if (reply.header.nlmsg_type < NLMSG_MIN_TYPE || length < HEAD)
				return;
			visit(reply.which, rest.substr(HEAD, length - HEAD));
			rest.remove_prefix(std::min<size_t>(NLMSG_ALIGN(length), rest.size()));
		}
	}
}

void add_filters(std::vector<TcFilter> &filters, int interface, uint32_t parent, const char *side)
{
	tcmsg which = {};
	which.tcm_ifindex = interface;
	which.tcm_parent = parent;
	dump(RTM_GETTFILTER, which, [&](const tcmsg &, std::string_view attributes) {
		const std::string_view id =
			find_attribute(find_attribute(attributes, TCA_OPTIONS), TCA_BPF_ID);
		TcFilter filter{0, interface, side};
		if (!is_of_kind(attributes, "bpf") || id.size() != sizeof(filter.program))
			return;
		memcpy(&filter.program, id.data(), id.size());
		filters.push_back(filter);
	});
}

} // namespace

std::vector<TcFilter> tc_filters()
{
	std::vector<TcFilter> filters;
	dump(RTM_GETQDISC, {}, [&](const tcmsg &qdisc, std::string_view attributes) {
		const int interface = qdisc.tcm_ifindex;
		if (is_of_kind(attributes, "clsact")) {
			add_filters(filters, interface, TC_H_MAKE(TC_H_CLSACT, TC_H_MIN_INGRESS),
				    "ingress");
			add_filters(filters, interface, TC_H_MAKE(TC_H_CLSACT, TC_H_MIN_EGRESS),
				    "egress");
		} else if (qdisc.tcm_handle) {
			add_filters(filters, interface, qdisc.tcm_handle,
				    is_of_kind(attributes, "ingress") ? "ingress" : "egress");
		}
	});
	return filters;
}

} // namespace nee
