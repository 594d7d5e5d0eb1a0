/* SPDX-License-Identifier: GPL-2.0 */
#ifndef PERF_NEE_ENV_PROCESS_CODE_HPP
#define PERF_NEE_ENV_PROCESS_CODE_HPP

#include <map>
#include <memory>
#include <vector>

#include "nee/env/environment.hpp"
#include "nee/env/loaded_images.hpp"
#include "nee/env/mapped_files.hpp"
#include "nee/env/sgx/enclaves.hpp"

namespace nee {

// What the environments of all processes share.
struct EnvironmentSetup {
	std::vector<std::shared_ptr<ImagePattern>> images;
	std::shared_ptr<ElfCache> files = std::make_shared<ElfCache>();
	std::shared_ptr<EnclaveSetup> enclaves = std::make_shared<EnclaveSetup>();
	std::shared_ptr<RuntimeSetup> runtimes = std::make_shared<RuntimeSetup>();

	static Result<EnvironmentSetup> load(const std::vector<ImageSpec> &images);
	// An error for each image that has not been found in any process.
	std::vector<Error> missing_images() const;
};

// All the code of one program, from every kind of environment.
class ProcessCode {
public:
	// A `newborn` program has not run yet, so nothing published so far is its own.
	ProcessCode(Process process, const EnvironmentSetup &setup, bool newborn);

	ProcessCode fork(Process child) const;
	Findings refresh(const Range &fresh = {});
	// As for an Environment.
	Findings follow_hook(const HookHit &hit);
	void expire();
	void for_each(const Environment::Visitor &visit) const;

	// Whether it has ever listed a generated function. Runtimes free them all as they exit.
	bool has_published() const { return published_; }
	// The ELF files in it.
	const std::vector<CodeRef> &images() const { return images_; }
	// Something that is slow to find out, such as a runtime's layout. It is made from
	// this object when it is first needed, and again after an ELF file has come or gone.
	template <typename Facts>
	Facts &cached() const
	{
		static char key;
		std::shared_ptr<void> &facts = cache_[&key];
		if (!facts)
			facts = std::make_shared<Facts>(*this);
		return *static_cast<Facts *>(facts.get());
	}

	Process &process() { return process_; }
	const Process &process() const { return process_; }

private:
	explicit ProcessCode(Process process) : process_(std::move(process)) {}
	Findings follow_images(Findings findings);
	bool is_superseded(const CodeUnit &unit) const;
	Findings without_superseded(Findings findings);

	Process process_;
	std::vector<std::unique_ptr<Environment>> environments_;
	std::vector<CodeRef> images_;
	mutable std::map<const void *, std::shared_ptr<void>> cache_;
	bool published_ = false;
	Range territory_; // of the one environment that has any
};

} // namespace nee

#endif
