// SPDX-License-Identifier: GPL-2.0
/* Text for people. All that comes from the target or a file is made safe for a terminal. */
#include <algorithm>
#include <cinttypes>

#include "nee/base/text.hpp"
#include "nee/bpf/maps.hpp"
#include "nee/hookcost/loaded_programs.hpp"
#include "nee/image/plain_names.hpp"
#include "nee/measure/hit_stream.hpp"
#include "nee/measure/values.hpp"
#include "nee/output/columns.hpp"
#include "nee/output/text_graph.hpp"
#include "nee/output/text_report.hpp"
#include "nee/output/tracepoints.hpp"
#include "nee/output/writer.hpp"
#include "nee/probe/abilities.hpp"
#include "nee/probe/catalogue.hpp"

namespace nee {
namespace {

constexpr size_t COMM_WIDTH = 15, ID_WIDTH = 7, SECONDS_WIDTH = 6, MICROSECONDS_WIDTH = 6;
constexpr uint64_t NS_PER_MICROSECOND = 1000;

void start_hit_line(std::string &out, const Hit &hit)
{
	append_padded(out, printable(hit.comm), COMM_WIDTH);
	append_padded(out += ' ', std::to_string(hit.pid) + '/' + std::to_string(hit.tid),
		      2 * ID_WIDTH - 1);
	append_padded(out += ' ', std::to_string(hit.time / NS_PER_SECOND), SECONDS_WIDTH);
	append_padded(out += '.', std::to_string(hit.time % NS_PER_SECOND / NS_PER_MICROSECOND),
		      MICROSECONDS_WIDTH, '0');
	out += ": ";
}

void write_site(std::string &out, const UsdtSite &site)
{
	out += "  usdt:" + printable(site.provider + ":" + site.name) + " at " +
	       hex_text(site.address);
	if (site.semaphore)
		out += ", semaphore at " + hex_text(site.semaphore);
	if (site.semaphore_count)
		out += format(" is %u", *site.semaphore_count);
	out += '\n';
	for (const auto &[field, operand] : site.arguments) {
		out += format("      %-5s %-3s  %s", field.name.c_str(), field.type.name.c_str(),
			      printable(operand).c_str());
		if (!field.problem.empty())
			out += "  (cannot be read: " + printable(field.problem) + ")";
		out += '\n';
	}
}

class TextWriter final : public Writer {
public:
	void write(std::string &out, const Report &report) const override
	{
		write_text_report(out, report);
	}

	void write(std::string &out, const ObjectMaps &object) const override
	{
		if (object.maps.empty())
			return;
		out += " Maps of " + printable(object.path) + ":\n\n";
		for (const MapContents &map : object.maps) {
			if (map.entries.empty())
				out += " " + printable(map.name) + " is empty\n";
			for (const auto &[key, value] : map.entries)
				out += " " + printable(map.name) +
				       (key ? "[" + typed_text(*key) + "]" : "") + " = " +
				       typed_text(value) + "\n";
		}
		out += '\n';
	}

	void write(std::string &out, const HitRow &row) const override
	{
		const auto &[source, hit, decoded, depth, strings, record] = row;
		const HitLayout *layout = decoded.layout;
		if (depth)
			start_graph_line(out, hit, *depth);
		else
			start_hit_line(out, hit);
		out.append(printable(source.name)).append(": ");

		if (record)
			out += typed_text(*record);
		else if (source.format)
			out += tracepoint_text(row);
		else if (layout && !layout->symbol.empty())
			out += place_of(*layout);
		else
			out += hex_text(hit.ip);
		for (size_t index = 0; layout && index < layout->fields.size(); index++) {
			const Field &field = layout->fields[index];
			out.append(" ").append(printable(field.name)).append("=");
			out += value_text(field, decoded.values[index]);
		}
		out += '\n';
	}

	void write(std::string &out, const CallRow &row) const override
	{
		write_call_line(out, row);
	}

	void write(std::string &out, const InexactEvent &mark) const override
	{
		out += printable("perf nee: " + mark.event + " (inexact: " + mark.why + ")") + "\n";
	}

	void write(std::string &out, const ImageListing &image) const override
	{
		const CodeSource &source = *image.source;
		out += format("%s %s at %#" PRIx64 "-%#" PRIx64, source.kind,
			      printable(source.path).c_str(), image.range.start, image.range.end);
		if (source.elf && !source.elf->build_id().empty())
			out += ", build id " + source.elf->build_id_hex();
		if (const ElfImage *debug = source.elf ? source.elf->debug_file() : nullptr)
			out += ", names from " + printable(debug->path());
		out += '\n';

		for (const Symbol &symbol : image.symbols) {
			const std::string name = demangle(symbol.name);
			out += format("  %#18" PRIx64 " %7" PRIu64 "  ", symbol.address,
				      symbol.size);
			out += printable(name == symbol.name ? versioned_name(symbol) : name) +
			       "\n";
		}
	}

	void write(std::string &out, const EnclaveListing &listing) const override
	{
		const Enclave &enclave = listing.enclave;
		out += format("%s enclave at %#" PRIx64 ", %" PRIu64 " KiB", enclave.mode_name(),
			      enclave.start, enclave.size() >> 10);
		if (enclave.threads)
			out += format(", %" PRIu64 " thread%s", enclave.threads,
				      enclave.threads == 1 ? "" : "s");
		out += '\n';
		for (const std::string &image : listing.images)
			out += "  holds " + printable(image) + "\n";
	}

	void write(std::string &out, const UsdtListing &image) const override
	{
		out += format("%s %s\n", image.source->kind, printable(image.source->path).c_str());
		for (const UsdtSite &site : image.sites)
			write_site(out, site);
	}

	void write(std::string &out, const ProgramListing &listing) const override
	{
		const LoadedProgram &program = listing.program;
		out += format("%u: %s, %s, tag %s\n", program.id,
			      program.name.empty() ? "(no name)" : printable(program.name).c_str(),
			      program.type.c_str(), program.tag.c_str());
		out += format("    %u verifier steps, %u bytes translated, ",
			      program.verifier_steps, program.translated_bytes);
		out += program.jit_bytes ? format("%u bytes of JIT code\n", program.jit_bytes)
					 : "interpreted\n";
		for (const std::string &point : listing.attach_points)
			out += "    on " + printable(point) + "\n";
		if (listing.attach_points.empty())
			out += "    no attach point was found\n";
	}

	void write(std::string &out, const Ability &ability) const override
	{
		const bool available = ability.obstacle.empty();
		out += format("%-12s %-4s %s\n", ability.name, available ? "yes" : "no",
			      ability.purpose);
		if (!available)
			out += format("%17s why: %s\n%17s fix: %s\n", "", ability.obstacle.c_str(),
				      "", ability.remedy.c_str());
	}
};

} // namespace

const Writer &text_writer()
{
	static const TextWriter WRITER;
	return WRITER;
}

} // namespace nee
