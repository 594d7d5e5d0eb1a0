// SPDX-License-Identifier: GPL-2.0
#include "nee/record/series/live_tasks.hpp"

#include <cstring>
#include <linux/perf_event.h>
#include <set>

namespace nee {
namespace {

// How both kinds of record start.
struct Head {
	perf_event_header header = {};
	uint32_t pid = 0;
	uint32_t tid = 0;
};

std::shared_ptr<const std::string> copy_of(const void *record)
{
	return std::make_shared<std::string>(static_cast<const char *>(record),
					     static_cast<const perf_event_header *>(record)->size);
}

// The task may have inherited the record from another.
void append(std::string &records, const std::string &record, uint32_t pid, uint32_t tid)
{
	Head head{{}, pid, tid};

	memcpy(&head.header, record.data(), sizeof(head.header));
	if (head.header.type == PERF_RECORD_COMM)
		head.header.misc &= ~PERF_RECORD_MISC_COMM_EXEC;
	records.append(reinterpret_cast<const char *>(&head), sizeof(head));
	records.append(record, sizeof(head));
}

} // namespace

void LiveTasks::on_mapping(const nee_mapping &mapping)
{
	processes_[mapping.pid].mappings.assign({mapping.start, mapping.start + mapping.size},
						{mappings_seen_++, copy_of(mapping.record)});
}

void LiveTasks::on_task(const nee_task &task)
{
	const auto parent = processes_.find(task.parent);
	const Process *inherited = parent == processes_.end() ? nullptr : &parent->second;
	Process &process = processes_[task.pid];

	if (task.change == NEE_TASK_EXIT) {
		process.names.erase(task.tid);
		if (process.names.empty())
			processes_.erase(task.pid);
		return;
	}
	if (task.change == NEE_TASK_EXEC)
		process = {};
	else if (task.change == NEE_TASK_FORK)
		process = {{}, inherited ? inherited->mappings : AddressMap<Mapping>()};

	Record &name = process.names[task.tid];

	if (task.comm_record)
		name = copy_of(task.comm_record);
	else if (inherited && inherited->names.count(task.parent_tid))
		name = inherited->names.at(task.parent_tid);
}

std::string LiveTasks::records() const
{
	std::string records;

	for (const auto &[pid, process] : processes_) {
		std::set<Mapping> visible; // in their order, since a later one may cover a part
		AddressMap<Mapping> left = process.mappings;

		for (const auto &[tid, name] : process.names) {
			if (name)
				append(records, *name, pid, tid);
		}
		left.erase_if({0, UINT64_MAX}, [&](const Mapping &mapping) {
			return visible.insert(mapping).second;
		});
		for (const Mapping &mapping : visible)
			append(records, *mapping.second, pid, pid);
	}
	return records;
}

} // namespace nee
