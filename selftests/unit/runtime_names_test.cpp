// SPDX-License-Identifier: GPL-2.0
#include <gmock/gmock.h>

#include "nee/env/runtimes/runtime.hpp"

namespace nee {
namespace {

using testing::Contains;
using testing::IsEmpty;
using testing::IsSupersetOf;
using testing::Not;

TEST(RuntimeNames, AreThoseThatPeopleType)
{
	const std::pair<const char *, const char *> cases[] = {
		{"JS:~hot /srv/a.js:7:13", "hot"},
		{"JS:*'hot /srv/a.js:7:13", "hot"},
		{"JS:+'hot /srv/a.js:7:13", "hot /srv/a.js:7:13"},
		{"JS:^get size /srv/a.js:7:13", "get size"},
		{"JS:*' /srv/a.js:9:47", "/srv/a.js:9:47"},
		{"LazyCompile:*hot /srv/a.js:7", "hot"},
		{"JS:collatz-0-liftoff", "collatz"},
		{"Builtin:ArrayPush", "ArrayPush"},
		{"int[] shop.Cart.total(long[])", "Cart.total"},
		{"py::Cart.total:/srv/shop.py", "Cart.total"},
		{"py::Cart.total:/srv/shop.py", "total@shop.py"},
		{"TRACE_12::shop.lua:7", "TRACE_12"},
		{"[JIT] total@shop.rb:4", "total"},
		{"rb::Shop::Cart#total@/srv/shop.rb:4", "Cart#total@shop.rb:4"},
		{"rb::Shop.open@/srv/shop.rb:4 [preloaded] [nests]", "open"},
		{"rb::Money#-@@/srv/money.rb:9", "Money#-@"},
		{"JIT$Shop\\Cart::total", "total"},
		{"JIT$Shop\\Cart::total", "Cart::total"},
		{"$shop:price/1", "shop:price"},
		{"$shop:price/1", "price/1"},
		{"julia_unit_price_1234", "unit_price"},
		{"int32 [Shop] Shop.Cart::Total(int32)", "Cart.Total"},
		{"instance class [System.Runtime]System.Type [Shop] "
		 "Shop.Box`1+Lid[System.__Canon]::Open(!0)[QuickJitted]",
		 "Box+Lid.Open"},
		{"_ZN4shop5totalEi", "shop::total"},
		{"Script::run", "Script::run"},
	};
	for (const auto &[listed, typed] : cases)
		EXPECT_THAT(generated_plain_names(listed), Contains(typed)) << listed;
}

TEST(RuntimeNames, OfADotnetMethod)
{
	EXPECT_THAT(
		generated_plain_names("int32[] [Shop] Shop.Cart::Total(int32[])[OptimizedTier1]"),
		IsSupersetOf({"Shop.Cart::Total(int32[])", "Shop.Cart::Total", "Shop.Cart.Total",
			      "Cart::Total", "Cart.Total"}));
}

TEST(RuntimeNames, LeaveOutWhatIsNoEntryOfTheFunction)
{
	EXPECT_THAT(generated_plain_names("Script:~ /srv/a.js:1:1"), IsEmpty());
	for (const char *listed :
	     {"[JIT] block in total@shop.rb:5", "TRACE-2$total$3", "jfptr_total_12"})
		EXPECT_THAT(generated_plain_names(listed), Not(Contains("total"))) << listed;
}

} // namespace
} // namespace nee
