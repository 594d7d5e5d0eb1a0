// SPDX-License-Identifier: GPL-2.0
#include "nee/image/plain_names.hpp"

#include <gmock/gmock.h>

namespace nee {
namespace {

using testing::ElementsAre;
using testing::IsSupersetOf;

TEST(PlainNames, OfCAreTheSymbol)
{
	EXPECT_THAT(plain_names("read_all"), ElementsAre("read_all"));
	EXPECT_THAT(plain_names("_Reset"), ElementsAre("_Reset"));
	EXPECT_FALSE(is_rust_v0("_Reset"));
}

TEST(PlainNames, OfACxxTemplate)
{
	EXPECT_THAT(plain_names("_ZN2ns3boxIiE3putIcEEvT_"),
		    IsSupersetOf({"ns::box<int>::put<char>", "ns::box::put"}));
}

TEST(PlainNames, OfARustTraitMethodAreTheSameInEitherMangling)
{
	for (const char *symbol :
	     {"_RNvXCs1_4yardINtB2_3PotmENtB2_5Water4pour",
	      "_ZN50_$LT$yard..Pot$LT$T$GT$$u20$as$u20$yard..Water$GT$4pour17h0123456789abcdefE",
	      "_ZN4yard4shed60_$LT$impl$u20$yard..Water$u20$for$u20$yard..Pot$LT$T$GT$$GT$4pour17h0123456789abcdefE"}) {
		EXPECT_THAT(plain_names(symbol),
			    IsSupersetOf({"<yard::Pot as yard::Water>::pour",
					  "<Pot as Water>::pour", "yard::Water::pour"}));
		EXPECT_EQ(plain_names(symbol).back(), "yard::Pot::pour");
	}
}

TEST(PlainNames, OfARustGenericAndClosure)
{
	EXPECT_THAT(plain_names("_RINvCs1_4yard3digFEuEB2_"),
		    IsSupersetOf({"yard::dig::<fn()>", "yard::dig"}));
	EXPECT_EQ(plain_names("_RINvCs1_4yard3digFEhEB2_").back(), "yard::dig");
	EXPECT_THAT(plain_names("_RNCNvCs1_4yard4main0B3_"),
		    IsSupersetOf({"yard::main::{closure#0}", "yard::main::{{closure}}"}));
}

TEST(PlainNames, OfGo)
{
	EXPECT_THAT(plain_names("example.org/yaml%2ev3.(*Box[go.shape.[]a/b.T]).Put"),
		    IsSupersetOf({"example.org/yaml.v3.(*Box).Put", "yaml.v3.(*Box).Put",
				  "yaml.v3.Box.Put"}));
	EXPECT_EQ(plain_names("runtime.futex.abi0").back(), "runtime.futex");
}

} // namespace
} // namespace nee
