#include <cerrno>
#include <memory>
#include <set>

#include "support/test.hpp"

namespace adverb {
namespace {

TEST_CASE("a result holds a value or an error") {
  result<std::string> good = "text";
  CHECK(good.has_value());
  CHECK(*good == "text");
  CHECK(good->size() == 4);
  CHECK(good.value_or("other") == "text");
  CHECK(good != errc::closed);

  const result<std::string> bad = error{errc::closed};
  CHECK_FALSE(bad.has_value());
  CHECK(bad == errc::closed);
  CHECK(bad != errc::cancelled);
  CHECK(bad.value_or("other") == "other");

  good = bad;
  CHECK(good == errc::closed);
}

TEST_CASE("a result of false is still a success") {
  const result<bool> answer = false;
  CHECK(answer);
  CHECK_FALSE(*answer);
}

template <class T>
result<T> co_returned_code() {
  return test::run([]() -> task<result<T>> { co_return errc::aborted; });
}

TEST_CASE("a task that returns an errc fails, unless its value can be made from one") {
  CHECK(co_returned_code<int>() == errc::aborted);
  CHECK(co_returned_code<void>() == errc::aborted);
  CHECK(co_returned_code<result<int>>() == errc::aborted);

  CHECK(co_returned_code<errc>().value() == errc::aborted);
  CHECK(co_returned_code<std::error_code>().value() == errc::aborted);
  CHECK(co_returned_code<std::optional<error>>().value() == errc::aborted);
}

// Programs overload on `error` and `result`, and pass an errc.
static_assert(!std::convertible_to<errc, result<void>> && !std::convertible_to<errc, result<int>>);

TEST_CASE("transform and and_then call their function on a value, and pass an error by") {
  const auto parse = [](const std::string& text) -> result<int> {
    if (text.empty()) return {errc::invalid_argument};
    return std::stoi(text);
  };
  const auto never = [](const auto&... /*value*/) -> result<int> { throw std::logic_error{"ran"}; };
  const result<std::string> text = "42";
  CHECK(text.transform(&std::string::size).value() == 2);
  CHECK(text.and_then(parse).transform(std::negate{}).value() == -42);
  CHECK(result<std::string>{""}.and_then(parse) == errc::invalid_argument);
  CHECK(result<void>{}.transform([] { return 7; }).value() == 7);
  CHECK(result<void>{}.and_then([&] { return parse("8"); }).value() == 8);
  CHECK(text.transform(parse).value().value() == 42);

  const error failure = error{errc::closed}.with_cause("as asked");
  CHECK(result<std::string>{failure}.and_then(never).error().message() == failure.message());
  CHECK(result<std::string>{failure}.transform(never).error().message() == failure.message());
  CHECK(result<void>{failure}.and_then(never) == errc::closed);
  CHECK(result<void>{failure}.transform(never) == errc::closed);
}

TEST_CASE("or_else and transform_error call their function on an error, and pass a value by") {
  const auto forgive_timeout = [](const error& failure) -> result<int> {
    if (failure == errc::timed_out) return 0;
    return failure;
  };
  const auto abort = [](const error& failure) { return failure.with_code(errc::aborted); };
  const result<int> late{errc::timed_out};
  CHECK(late.or_else(forgive_timeout).value() == 0);
  CHECK(late.transform_error(abort) == errc::aborted);
  CHECK(late.transform_error([](const error&) { return errc::refused; }) == errc::refused);
  CHECK(result<int>{errc::closed}.or_else(forgive_timeout) == errc::closed);
  CHECK(result<int>{5}.or_else(forgive_timeout).transform_error(abort).value() == 5);

  CHECK(result<void>{errc::closed}.or_else([](const error&) { return result<void>{}; }));
  CHECK(result<void>{errc::closed}.transform_error(abort) == errc::aborted);
  CHECK(result<void>{}.transform_error(abort));
}

TEST_CASE("the monadic operations lend the value of a named result, and move that of a temporary") {
  result<std::unique_ptr<int>> boxed = std::make_unique<int>(1);
  const result<void> raised = boxed.transform([](std::unique_ptr<int>& held) { ++*held; });
  CHECK(raised);
  const auto pass = [](std::unique_ptr<int> held) { return held; };
  const auto wrap = [](std::unique_ptr<int> held) -> result<std::unique_ptr<int>> { return held; };
  const auto keep = [](const error& failure) { return failure; };
  CHECK(*std::move(boxed)
             .transform(pass)
             .and_then(wrap)
             .or_else(keep)
             .transform_error(keep)
             .value() == 2);
}

TEST_CASE("a result gives up a move-only value") {
  const auto make = []() -> result<std::unique_ptr<int>> { return std::make_unique<int>(7); };
  const std::unique_ptr<int> by_value = make().value();
  const std::unique_ptr<int> by_star = *make();
  const std::unique_ptr<int> by_fallback = make().value_or(nullptr);
  CHECK(*by_value + *by_star + *by_fallback == 21);
}

TEST_CASE("value() throws the error, with its message") {
  const error failure{errc::refused, "connect"};
  CHECK_NOTHROW(result<void>{}.value());
  CHECK_THROWS_WITH_AS(result<void>{failure}.value(), "connect: refused", exception);
  errc caught{};
  try {
    result<int>{failure}.value();
  } catch (const exception& thrown) {
    caught = thrown.error().code();
  }
  CHECK(caught == errc::refused);
}

TEST_CASE("asking a result for what it does not hold asserts") {
  test::check_aborts("holds a value", [] { static_cast<void>(*result<int>{error{errc::closed}}); });
  test::check_aborts("holds an error", [] { static_cast<void>(result<int>{1}.error()); });
  test::check_aborts("holds an error", [] { static_cast<void>(result<void>{}.error()); });
}

TEST_CASE("an error formats as operation, peer, cause and remedy") {
  const error plain{errc::remote_access, "read from"};
  const error full = plain.with_peer("[::1]:7471").with_cause("stale key").with_remedy("ask again");
  CHECK(fmt::to_string(full) == "read from [::1]:7471: remote access error: stale key; ask again");
  CHECK(plain.message() == "read from: remote access error");
  CHECK(error{errc::timed_out}.message() == "timed out");
  CHECK(fmt::format("{:>8}", errc::closed) == "  closed");
}

TEST_CASE("changing one part of an error keeps the others") {
  const error first = error::from_errno(EPIPE, "send").with_cause("gone").with_attachment(7);
  const error second = first.with_code(errc::closed).with_operation("flush").with_peer("them");
  CHECK(second.message() == "flush them: closed: gone (Broken pipe)");
  CHECK(first.message() == "send: disconnected: gone (Broken pipe)");
  CHECK(second.system_code() == EPIPE);
  REQUIRE(second.attachment<int>() != nullptr);
  CHECK(*second.attachment<int>() == 7);
  CHECK(second.attachment<long>() == nullptr);
  CHECK(error{errc::closed}.attachment<int>() == nullptr);
}

TEST_CASE("an application's code is part of the message, and outlasts other changes") {
  const error own = error{errc::application, "put"}.with_application_code(-17).with_cause("stale");
  CHECK(own.message() == "put: application error (code -17): stale");
  CHECK(own.with_code(errc::not_found).with_attachment(1).application_code() == -17);
  CHECK(error{errc::not_found}.with_application_code(0).application_code() == 0);
  CHECK_FALSE(error{errc::not_found}.with_cause("no such key").application_code());
}

TEST_CASE("every errc has a text of its own") {
  std::set<std::string_view> texts{to_string(errc{})};
  for (int code = 1; code <= static_cast<int>(errc::peer_restarted); ++code) {
    CHECK(texts.insert(to_string(static_cast<errc>(code))).second);
  }
}

TEST_CASE("an error converts to an error_code that equals its errc and its std::errc") {
  const std::error_code refused = error::from_errno(ECONNREFUSED, "connect");
  CHECK(refused == errc::refused);
  CHECK(refused == std::errc::connection_refused);
  CHECK(refused != std::errc::timed_out);
  CHECK(refused.message() == "refused");
  CHECK(std::string{refused.category().name()} == "adverb");
}

TEST_CASE("the kernel's ECANCELED is not taken for a stop request") {
  const error failure = error::from_errno(ECANCELED, "write");
  CHECK(failure.code() == errc::system);
  CHECK(failure.system_code() == ECANCELED);
  CHECK(make_error_code(errc::cancelled) == std::errc::operation_canceled);
}

TEST_CASE("an errno without an errc of its own survives as itself") {
  const error failure = error::from_errno(EXDEV, "rename");
  CHECK(failure == errc::system);
  CHECK(std::error_code{failure} == std::errc::cross_device_link);
  CHECK(make_error_code(errc::system) != std::errc::cross_device_link);
}

}  // namespace
}  // namespace adverb
