// SPDX-License-Identifier: GPL-2.0
#include "nee/base/text.hpp"
#include "nee/env/runtimes/known_runtimes.hpp"

namespace nee {
namespace {

class Cpython final : public Runtime {
public:
	bool recognises(std::string_view name) const override { return starts_with(name, "py::"); }
	std::vector<std::string_view> files() const override { return {"python3", "libpython3"}; }
	bool follows_c_abi() const override { return false; }

	std::string how_to_publish() const override
	{
		return "Python 3.12 and later name their functions only with -X perf";
	}

	// From "py::Cart.total:/srv/shop.py".
	Names plain_names(std::string_view name) const override
	{
		consume(name, "py::");
		return {std::string(name.substr(0, name.find(':')))};
	}
};

} // namespace

const Runtime &cpython_runtime()
{
	static const Cpython runtime;
	return runtime;
}

} // namespace nee
