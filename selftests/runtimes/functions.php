<?php
// SPDX-License-Identifier: GPL-2.0
namespace Shop;

function price($item) { return $item * 3 + strlen("$item"); }

class Cart {
    function total($item) { return price($item) + 1; }
}

$cart = new Cart;
for ($item = 0; $item < 400; $item++)
    $cart->total($item);
echo "price: 400 calls\ntotal: 400 calls\n";
