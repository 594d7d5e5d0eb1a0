/* SPDX-License-Identifier: GPL-2.0 */
#ifndef PERF_NEE_BASE_JSON_HPP
#define PERF_NEE_BASE_JSON_HPP

#include <charconv>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <type_traits>

namespace nee {

// Appends JSON to a string, on one line, and takes care of commas and quoting:
//
//	Json(line).begin_object().member("pid", 7).member("ip", Json::Hex{16}).end_object();
//
// appends {"pid": 7, "ip": "0x10"}. It keeps no tree, so the caller closes what it opens.
class Json {
public:
	// What stands between a key and its value: ": ", or " : " as in perf stat.
	enum class Colon {
		Tight,
		Spaced
	};

	// A string such as "0x10". Many readers would round an address given as a number.
	struct Hex {
		uint64_t number;
	};

	// A number with so many decimals; null unless it is finite.
	struct Fixed {
		double number;
		int decimals;
	};

	// A number that is formatted already.
	struct Digits {
		std::string_view text;
	};

	// A string, or null in place of an empty one.
	struct OrNull {
		std::string_view text;
	};

	explicit Json(std::string &out, Colon spacing = Colon::Tight) : out_(out), colon_(spacing)
	{
	}

	Json &begin_object() { return begin('{'); }
	Json &end_object() { return end('}'); }
	Json &begin_array() { return begin('['); }
	Json &end_array() { return end(']'); }
	// A value, an object or an array must follow.
	Json &key(std::string_view name);

	// Bytes that are not UTF-8 become U+FFFD, and control characters are escaped.
	Json &value(std::string_view text);
	Json &value(const char *text) { return value(std::string_view(text)); }
	Json &value(bool truth) { return token(truth ? "true" : "false"); }
	Json &value(std::nullptr_t) { return token("null"); }
	Json &value(Hex hex);
	Json &value(Fixed fixed);
	Json &value(Digits digits) { return token(digits.text); }
	Json &value(OrNull maybe)
	{
		return maybe.text.empty() ? value(nullptr) : value(maybe.text);
	}
	Json &value(double) = delete; // use Fixed

	template <typename Integer, typename = std::enable_if_t<std::is_integral_v<Integer>>>
	Json &value(Integer number)
	{
		char digits[24];
		const char *end = std::to_chars(digits, std::end(digits), number).ptr;
		return token({digits, size_t(end - digits)});
	}

	template <typename T>
	Json &value(const std::optional<T> &maybe)
	{
		return maybe ? value(*maybe) : value(nullptr);
	}

	template <typename T>
	Json &member(std::string_view name, const T &content)
	{
		return key(name).value(content);
	}

	// A whole array, from a container of values.
	template <typename Values>
	Json &array(const Values &values)
	{
		begin_array();
		for (const auto &element : values)
			value(element);
		return end_array();
	}

private:
	Json &token(std::string_view text);
	Json &begin(char bracket);
	Json &end(char bracket);

	std::string &out_;
	Colon colon_;
	bool after_value_ = false; // so a comma comes next
};

} // namespace nee

#endif
