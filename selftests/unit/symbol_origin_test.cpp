// SPDX-License-Identifier: GPL-2.0
#include "nee/image/symbol_origin.hpp"

#include <gtest/gtest.h>
#include <tuple>

#include "nee/image/name_pattern.hpp"

namespace nee {
namespace {

using Role = SymbolOrigin::Role;

Fit fit(const char *name, const char *symbol)
{
	return NamePattern(name, false).fit({symbol, {}, 0x1000, 16, Symbol::Kind::Code});
}

TEST(SymbolOrigin, SuffixesAndThunks)
{
	const std::tuple<const char *, const char *, Role> symbols[] = {
		{"f", "f", Role::Whole},
		{"f.unheard_of", "f.unheard_of", Role::Whole},
		{"f.constprop.0.isra.0", "f", Role::Clone},
		{"f.lto_priv.1", "f", Role::Clone},
		{"_ZL1fv.__uniq.1234.llvm.5678", "_ZL1fv", Role::Clone},
		{"f.specialized.2", "f", Role::Clone},
		{"f.arch_haswell", "f", Role::Clone},
		{"f.sse4.2.1", "f", Role::Clone},
		{"f.part.0.constprop.0", "f", Role::Tail},
		{"f.part.0.cold", "f", Role::Cold},
		{"f.resolver", "f", Role::Helper},
		{"f._omp_fn.3", "f", Role::Helper},
		{"_Z1fv.omp_outlined", "_Z1fv", Role::Helper},
		{".omp_outlined..4", ".omp_outlined..4", Role::Helper},
		{"_Z1fi.resume", "_Z1fi", Role::Helper},
		{"_Z1fPZ1fiE11_Z1fi.Frame.actor", "_Z1fPZ1fiE11_Z1fi.Frame", Role::Helper},
		{"_ZThn16_N1A1fEv", "_ZN1A1fEv", Role::Thunk},
		{"_ZTv0_n24_N1AD0Ev", "_ZN1AD0Ev", Role::Thunk},
		{"_ZTchn8_v0_n32_N1A1fEv", "_ZN1A1fEv", Role::Thunk},
		{"_ZGVbN4v_f", "f", Role::Vector},
		{"_ZGVZ1fvE3a_b", "_ZGVZ1fvE3a_b", Role::Whole},
		{"_ZTh", "_ZTh", Role::Whole},
		{"_ZTV1A", "_ZTV1A", Role::Whole}};
	for (const auto &[symbol, function, role] : symbols) {
		EXPECT_EQ(origin_of(symbol).function, function);
		EXPECT_EQ(origin_of(symbol).role, role) << symbol;
	}
	EXPECT_EQ(origin_of("main.cold", true).role, Role::Whole);
}

TEST(SymbolOrigin, WhoPassesACallOn)
{
	const auto wraps = [](const char *outer, const char *inner) {
		return origin_of(outer).wraps(origin_of(inner));
	};
	EXPECT_TRUE(wraps("_ZN1AD0Ev", "_ZN1AD2Ev"));
	EXPECT_TRUE(wraps("_ZThn8_N1AD0Ev", "_ZN1AD1Ev"));
	EXPECT_TRUE(wraps("f", "f.part.0"));
	// Recursion, and a constructor that delegates to another that was written too.
	EXPECT_FALSE(wraps("_ZN1AD2Ev", "_ZN1AD0Ev"));
	EXPECT_FALSE(wraps("f.constprop.0", "f"));
	EXPECT_FALSE(wraps("f.part.0", "f"));
	EXPECT_FALSE(wraps("_ZN1AC1Ev", "_ZN1AC2Ei"));
}

TEST(NamePattern, ANameFitsWithoutItsNamespace)
{
	EXPECT_EQ(fit("plant::stage::step0", "_ZN5plant5stage5step0Ei.isra.0"), Fit::Plain);
	EXPECT_EQ(fit("stage::step0", "_ZN5plant5stage5step0Ei"), Fit::Unqualified);
	EXPECT_EQ(fit("step0(int)", "_ZN5plant5stage5step0Ei"), Fit::Unqualified);
	EXPECT_EQ(fit("tep0", "_ZN5plant5stage5step0Ei"), Fit::None);
	EXPECT_EQ(fit("step0", "_ZN5plant5stage5step0Ei.cold"), Fit::None);
	EXPECT_EQ(fit("write", "_ZNSo5writeEPKcl"), Fit::Standard);
	EXPECT_EQ(fit("Get", "example.org/shop/cart.Get"), Fit::Unqualified);
	EXPECT_EQ(fit("Get", "net/http.Get"), Fit::Standard);
}

TEST(NamePattern, TheWordThatDwarfNamesAFunctionBy)
{
	const auto word = [](const char *name) { return NamePattern(name, true).last_word(); };
	EXPECT_EQ(word("ns::box<std::pair<a, b>>::put<c>(d) const"), "put");
	EXPECT_EQ(word("box::operator<<"), "operator");
	EXPECT_EQ(word("main.(*Till).Add"), "Add");
	EXPECT_EQ(word("<shop::Tea as shop::Price>::price"), "price");
}

} // namespace
} // namespace nee
