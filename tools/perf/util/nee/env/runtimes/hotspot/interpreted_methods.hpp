/* SPDX-License-Identifier: GPL-2.0 */
/*
 * A method that is interpreted has no code of its own. So each that a probe names gets a unit whose
 * sites are in the interpreter, with the condition that the Method there is this one. A call goes
 * through either the interpreter's entry or that of one compiled version: to replace a frame, for
 * a hot loop or on deoptimisation, passes neither.
 *
 * A probe has one site at an address, so its methods take different instructions of the same
 * straight line of code. Those that are only counted can share one, if they are found together.
 */
#ifndef PERF_NEE_ENV_RUNTIMES_HOTSPOT_INTERPRETED_METHODS_HPP
#define PERF_NEE_ENV_RUNTIMES_HOTSPOT_INTERPRETED_METHODS_HPP

#include <map>
#include <unordered_set>

#include "nee/env/runtimes/hotspot/hotspot_unit.hpp"
#include "nee/env/runtimes/hotspot/interpreter_code.hpp"
#include "nee/image/name_pattern.hpp"

namespace nee {

class InterpretedMethods {
public:
	InterpretedMethods(std::shared_ptr<const HotspotSource> source, InterpreterCode code,
			   const std::vector<ProbedName> &probed);

	// Looks at each class that it has not seen. With `links_held`, follow_link() is called too.
	void scan(const Process &process, bool links_held, Findings &findings);
	// The class is about to be linked, so none of its methods has run.
	void follow_link(const Process &process, uint64_t klass, Findings &findings);
	// The method has been compiled. If it is new here, its class has been redefined.
	void follow_compiled(const Process &process, const HotspotUnit &unit, Findings &findings);
	void for_each(const Environment::Visitor &visit) const;

private:
	using Probes = uint64_t; // a bit for each, modulo the number of bits
	using SiteFinder = std::vector<uint64_t>(const Codelet &);

	struct Probe {
		ProbedName asked;
		NamePattern pattern;
		std::string head; // what the names of its methods start with, if that is known
	};
	struct Known {
		std::shared_ptr<const HotspotUnit> unit;
		Probes probes{};
		uint64_t klass;
	};

	bool may_be_probed(const std::string &holder) const;
	bool is_probed(const std::string &name) const;
	void look_at_class(const Process &process, uint64_t klass, bool held, Findings &findings);
	void add(const JavaMethod &method, uint64_t klass, bool held, Findings &findings);
	uint64_t take_site(const Codelet *codelet, SiteFinder *find, Probes probes);
	void remove(uint64_t method, Findings &findings);

	std::shared_ptr<const HotspotSource> source_;
	InterpreterCode code_;
	std::vector<Probe> probes_;
	std::unordered_set<uint64_t> classes_; // that have been seen
	std::map<uint64_t, Known> methods_;
	// A codelet's sites, for entries or else for exits.
	std::map<std::pair<const Codelet *, bool>, std::vector<uint64_t>> places_;
	std::map<uint64_t, Probes> taken_; // by address
	// Sites that further methods can join until they are reported, by entry, exit and probes.
	std::map<std::tuple<const Codelet *, const Codelet *, Probes>,
		 std::shared_ptr<InterpreterSites>>
		open_;
};

// Whether it could be that of a Java method, all of which have a class.
bool may_name_java(const ProbedName &probed);

} // namespace nee

#endif
