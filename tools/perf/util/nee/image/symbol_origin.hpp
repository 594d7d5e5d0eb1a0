/* SPDX-License-Identifier: GPL-2.0 */
/*
 * Compilers turn one function into several symbols, and name each after it: f.constprop.0,
 * f.cold, a thunk. This tells from the name alone which function a symbol was made from, and
 * whether entering it is a call of that function.
 */
#ifndef PERF_NEE_IMAGE_SYMBOL_ORIGIN_HPP
#define PERF_NEE_IMAGE_SYMBOL_ORIGIN_HPP

#include <string>
#include <string_view>

namespace nee {

struct SymbolOrigin {
	enum class Role {
		Whole,	// the function itself
		Clone,	// a specialised copy, which takes some of its calls
		Thunk,	// adjusts the arguments, then passes the call on or has a copy of the body
		Tail,	// all but its first test, which may have been inlined into the callers
		Cold,	// its unlikely blocks
		Vector, // OpenMP's SIMD clone, which does the work of several calls at once
		Helper	// a coroutine's resume, an OpenMP region, a resolver and so on
	};

	std::string function; // that function's symbol, still mangled
	Role role{Role::Whole};
	bool go = false;
	std::string_view version = {}; // of the symbol, if the caller sets it

	bool takes_calls() const { return role <= Role::Thunk; }
	// The destructor that `delete` calls. It runs the complete one, then frees the object.
	bool is_deleting_destructor() const;
	// Equal for all that stand for one function of the source: its symbol versions, the
	// variants of a constructor or destructor, and the wrappers that Go makes.
	std::string family() const;
	// Whether a call of `inner` from here is this very call being passed on, and no recursion.
	bool wraps(const SymbolOrigin &inner) const;
};

// Dots are part of a Go function's own name.
SymbolOrigin origin_of(std::string_view symbol, bool go = false);

} // namespace nee

#endif
