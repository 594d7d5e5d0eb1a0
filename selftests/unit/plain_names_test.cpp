// SPDX-License-Identifier: GPL-2.0
#include "nee/image/plain_names.hpp"

#include <gmock/gmock.h>

namespace nee {
namespace {

using testing::Contains;
using testing::IsSupersetOf;

TEST(PlainNames, OfADotnetMethod)
{
	EXPECT_THAT(plain_names("int32[] [Shop] Shop.Cart::Total(int32[])[OptimizedTier1]", true),
		    IsSupersetOf({"Shop.Cart::Total(int32[])", "Shop.Cart::Total",
				  "Shop.Cart.Total", "Cart::Total", "Cart.Total"}));
}

TEST(PlainNames, LeaveOutDotnetsTypeArguments)
{
	EXPECT_THAT(plain_names("instance class [System.Runtime]System.Type [Shop] "
				"Shop.Box`1+Lid[System.__Canon]::Open(!0)[QuickJitted]",
				true),
		    Contains("Box+Lid.Open"));
}

TEST(PlainNames, OfAJavaMethodThatReturnsAnArray)
{
	EXPECT_THAT(plain_names("int[] shop.Cart.total(long[])", true), Contains("Cart.total"));
}

} // namespace
} // namespace nee
