// SPDX-License-Identifier: GPL-2.0
/*
 * No machine code of Ruby's own is passed once by each call of a method. The interpreter has none
 * for it, and YJIT enters a method at several blocks, compiles those anew, and inlines.
 *
 * So a launched Ruby is given a script, which sees all code as it is compiled to bytecode, and puts
 * a TracePoint on each probed method alone. Its hook is a stub that does nothing. The script lists
 * that in the perf map under the method's name, and it is probed like any generated function.
 */
#include "nee/env/runtimes/ruby_hooks.hpp"

#include <cinttypes>
#include <cstring>

#include "nee/arch/x86_64/payloads/ruby_extension.hpp"
#include "nee/arch/x86_64/registers.hpp"
#include "nee/base/text.hpp"
#include "nee/env/runtimes/known_runtimes.hpp"
#include "nee/image/flow/generated_windows.hpp"

namespace nee {
namespace {

// It follows a line that sets `probed`, `stubs` and `stub_bytes`. It leaves no name behind, and
// must find every method that RubyHooks::plain_names() would match.
constexpr std::string_view SCRIPT = R"ruby(
extension = __FILE__.sub(/probes\.rb\z/, "so")
complain = ->(error) { STDERR.puts "perf nee: some of Ruby's calls cannot be probed: #{error}" }
begin
  require extension
rescue LoadError => error
  complain.(error)
  return
ensure
  [__FILE__, extension].each { |path| File.unlink(path) rescue nil }
end
map, trace = %i[__perf_nee_map __perf_nee_trace].map do |name|
  Kernel.method(name).tap do
    [Kernel, Kernel.singleton_class].each { |owner| owner.send(:remove_method, name) }
  end
end

fits = ->(globs, name) do
  globs.any? { |glob| glob == name || File.fnmatch?(glob, name, File::FNM_DOTMATCH) }
end
# What a method's own name must fit.
labels = probed.map do |glob|
  last = glob[/\A[^@]*(@(?=@|\z))?/][/[^#.]*\z/].delete_prefix("rb::")
  last.include?("*") ? "*" + last[/[^*]*\z/] : last
end
is_probed = ->(owner, label, code) do
  file = "@#{File.basename(code.path.b)}"
  places = ["", file, "#{file}:#{code.first_lineno}"]
  names = [label, owner + label, owner[/[^:]*\z/] + label]
  names.product(places).any? { |name| fits.(probed, name.join) } ||
    fits.(probed, "rb::#{owner}#{label}@#{code.path.b}:#{code.first_lineno}")
end

# RUBY_EVENT_CALL and _RETURN for a method, or RUBY_EVENT_B_CALL and _B_RETURN for a block.
events_of = ->(code) do
  kinds = code.trace_points.map(&:last)
  kinds.include?(:call) ? 0x18 : kinds.include?(:b_call) ? 0x300 : nil
end
# A TracePoint's target includes all the code within it.
nests = ->(code, events) do
  code.enum_for(:each_child).any? { |inner| events_of.(inner) == events || nests.(inner, events) }
end

# Those of a body's methods that "def self.name" makes, as [name, line].
singletons_of = ->(body) do
  steps = body.to_a.last.select { |step| Array === step && step[0] == :definesmethod }
  steps.map { |_, _, method| method.values_at(5, 8) }
end
# Gathers what may be probed, with its parent, by the body of the class or module that it is in.
search = ->(parent, body, found) do
  parent.each_child do |code|
    events = fits.(labels, code.label.b) && events_of.(code)
    (found[events == 0x18 ? body : nil] ||= []) << [code, parent] if events
    search.(code, code.label.start_with?("<class:", "<module:") ? code : body, found)
  end
  found
end

free, points = [], []
refill = -> do
  first = map.()
  raise SystemCallError.new("mmap", -first) if first < 0
  free.concat(Array.new(stubs) { |index| first + index * stub_bytes })
end
hook = ->(found, note) do
  found.select { |owner, code| is_probed.(owner, code.label.b, code) }.each_slice(12) do |batch|
    refill.() if free.size < batch.size
    made = batch.map { |owner, code| [owner, code, events_of.(code), free.shift] }
    lines = made.map do |owner, code, events, stub|
      name = "rb::#{owner}#{code.label.b}@#{code.path.b}:#{code.first_lineno}".tr("\n", " ")
      "#{stub.to_s(16)} #{stub_bytes.to_s(16)} #{name}#{note}#{" [nests]" if nests.(code, events)}\n"
    end
    flags = File::WRONLY | File::APPEND | File::CREAT | File::NOFOLLOW
    File.open("/tmp/perf-#{Process.pid}.map", flags, 0600) { |file| file.syswrite(lines.join) }
    made.each do |_, code, events, stub|
      points << trace.(events, stub)
      points.last.enable(target: code)
    end
  end
rescue StandardError => error
  complain.(error)
end

# A body's label lacks the A of "class A::B", so the class is asked for its name as the body starts.
name_of = Module.instance_method(:name)
hook_in_class = ->(body, methods) do
  points << TracePoint.new(:class) do |point|
    name = name_of.bind(point.self).call.to_s.b.sub(/\A#<.*>::/, "")
    singletons = Hash.new { |known, parent| known[parent] = singletons_of.(parent) }
    found = methods.slice!(0..).map do |code, parent|
      singleton = parent.label == "singleton class" ||
                  singletons[parent].include?([code.label, code.first_lineno])
      [name + (singleton ? "." : "#"), code]
    end
    hook.(found, "")
  end
  points.last.enable(target: body)
end

refill.() rescue nil
loaded = {}
ObjectSpace.each_object(Module).to_a.each do |owner|
  next unless (name = name_of.bind(owner).call)
  { "#" => owner, "." => owner.singleton_class }.each do |mark, holder|
    (holder.instance_methods(false) + holder.private_instance_methods(false)).each do |method|
      next unless fits.(labels, method.to_s.b)
      code = RubyVM::InstructionSequence.of(holder.instance_method(method))
      loaded[code] ||= (name + mark).b if code && events_of.(code) == 0x18
    end
  end
end
hook.(loaded.map(&:reverse), " [preloaded]")

points << TracePoint.new(:script_compiled) do |point|
  search.(point.instruction_sequence, nil, {}).each do |body, found|
    body ? hook_in_class.(body, found) : hook.(found.map { |code, _| ["", code] }, "")
  end
end
points.last.enable
)ruby";

// What the script adds to a name, and what that means for its count.
constexpr struct Note {
	const char *text, *cause;
} NOTES[] = {
	{" [nests]", "it has a method or a block within it, whose calls count too"},
	{" [preloaded]", "Ruby may have called it while it started"},
};

std::string extension_name(const Process &process)
{
	return format("perf-nee-%d", process.inner_pid());
}

// In hexadecimal, no name can be taken for Ruby code.
std::string script_for(const std::vector<std::string> &probed)
{
	std::string names;

	for (const std::string &name : probed) {
		for (const char letter : name)
			names += format("%02x", uint8_t(letter));
		names += ' ';
	}
	return format("probed, stubs, stub_bytes = %%w[%s].map { |hex| [hex].pack('H*') }, %" PRIu64
		      ", %" PRIu64,
		      names.c_str(), arch::RUBY_STUBS, arch::RUBY_STUB_BYTES)
		.append(SCRIPT);
}

// Each call has a control frame of its own, and those grow downwards, as a stack does.
Expression control_frame()
{
	return {{LWFP_OP_REG, 0, arch::ARGUMENT_REGISTERS[0]}};
}

class RubyHooks final : public Runtime {
public:
	// "rb::Shop::Cart#total@/srv/shop.rb:4", and then any notes
	bool recognises(std::string_view name) const override
	{
		return starts_with(name, "rb::") && contains(name, "@");
	}

	bool follows_c_abi() const override { return false; }
	bool lists_code_before_use() const override { return true; }

	Caveats caveats(const ProcessCode &, const CodeUnit &stub, bool) const override
	{
		Caveats caveats{};

		for (const Note &note : NOTES) {
			if (contains(stub.name, note.text))
				caveats.push_back({note.cause, {}});
		}
		return caveats;
	}

	Names plain_names(std::string_view name) const override
	{
		const FunctionLabel function = label(name);
		const std::string_view full = function.name;
		const size_t mark = full.find_first_of("#.");
		const std::string file = "@" + std::string(base_name(function.file));
		std::vector<std::string_view> forms{full};
		Names names{};

		if (mark != full.npos) {
			forms.push_back(full.substr(full.rfind(':', mark) + 1));
			forms.push_back(full.substr(mark + 1));
		}
		for (const std::string_view form : forms) {
			const std::string placed = std::string(form) + file;

			names.insert(names.end(), {placed + format(":%u", function.first_line),
						   placed, std::string(form)});
		}
		return names;
	}

	FunctionLabel label(std::string_view name) const override
	{
		consume(name, "rb::");
		for (const Note &note : NOTES)
			name.remove_suffix(ends_with(name, note.text) ? strlen(note.text) : 0);
		// The method of a unary operator ends in an @ of its own.
		const size_t at = name.find_first_not_of('@', name.find('@')) - 1;
		const size_t colon = name.rfind(':');
		FunctionLabel label{std::string(name.substr(0, at))};

		if (at < colon && colon != name.npos) {
			label.file = name.substr(at + 1, colon - at - 1);
			label.first_line = parse_number(name.substr(colon + 1)).value_or(0);
		}
		label.interpreted = true;
		return label;
	}

	Result<Exits> exits(const ProcessCode &, const CodeUnit &stub) const override
	{
		Exit exit{};

		exit.address = stub.start + arch::RUBY_STUB_EXIT;
		return Exits{{exit}, {}, control_frame()};
	}

	std::shared_ptr<const WindowFinder> windows(const ProcessCode &code, const CodeUnit &stub,
						    const std::vector<uint64_t> &) const override
	{
		GeneratedFunction found = generated_function(code, stub);

		found.rules.allows = [](const arch::Encoding &, uint64_t) { return true; };
		return windows_in_generated(std::move(found));
	}
};

} // namespace

void hook_ruby_methods(Launch &launch)
{
	// Ruby 2.6 brought both that event and a TracePoint's target.
	if (!launch.mentions("libruby", "script_compiled") ||
	    !launch.provide_file("so", arch::ruby_extension(extension_name(launch.process()))))
		return;
	if (const auto script =
		    launch.provide_file("probes.rb", script_for(launch.wishes().probed))) {
		launch.add_option("-r" + *script);
		launch.note_effect(
			"the probed methods have a TracePoint, and YJIT leaves them alone");
		launch.leaves(PERF_MAP_PATH);
	}
}

bool has_ruby_hooks(const Process &process)
{
	return maps_provided_file(process, "so");
}

const Runtime &ruby_hooks_runtime()
{
	static const RubyHooks runtime;
	return runtime;
}

} // namespace nee
