/* SPDX-License-Identifier: GPL-2.0 */
#ifndef PERF_NEE_BASE_RESULT_HPP
#define PERF_NEE_BASE_RESULT_HPP

#include <optional>
#include <string>
#include <utility>

namespace nee {

// Why something failed: one line for the user, and the errno behind it, if any.
struct Error {
	std::string message;
	int code = 0;
};

Error fail(const char *format, ...) __attribute__((format(printf, 1, 2)));
// The same, followed by ": " and the text of errno.
Error fail_errno(const char *format, ...) __attribute__((format(printf, 1, 2)));

// Success, which is `{}`, or an Error.
class [[nodiscard]] Status {
public:
	Status() = default;
	Status(Error error) : error_(std::move(error)) {}

	explicit operator bool() const { return !error_; }
	const Error &error() const { return *error_; }

private:
	std::optional<Error> error_;
};

// A value or an Error.
template <typename T>
class [[nodiscard]] Result {
public:
	Result(T value) : value_(std::move(value)) {}
	Result(Error error) : error_(std::move(error)) {}

	explicit operator bool() const { return value_.has_value(); }
	const Error &error() const { return error_; }
	T &operator*() { return *value_; }
	const T &operator*() const { return *value_; }
	T *operator->() { return &*value_; }
	const T *operator->() const { return &*value_; }

private:
	std::optional<T> value_;
	Error error_;
};

} // namespace nee

// Yields the value of a Result, or returns its error from the calling function.
#define NEE_TRY(expression)                                                                        \
	({                                                                                         \
		auto tried = (expression);                                                         \
		if (!tried)                                                                        \
			return tried.error();                                                      \
		std::move(*tried);                                                                 \
	})

// Returns the error of a Status or a Result, if it has one.
#define NEE_CHECK(expression)                                                                      \
	do {                                                                                       \
		if (const auto &checked = (expression); !checked)                                  \
			return checked.error();                                                    \
	} while (0)

#endif
