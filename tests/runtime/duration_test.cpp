#include <fmt/chrono.h>

#include <functional>

#include "runtime/helpers.hpp"
#include "support/test.hpp"

namespace adverb {
namespace {

using namespace std::chrono_literals;
namespace chrono = std::chrono;

static_assert(std::same_as<duration, chrono::steady_clock::duration>);

template <class Unit>
constexpr bool saturates =
    saturating_duration{Unit::max()} == duration::max() &&
    saturating_duration{Unit::min()} ==
        (Unit::min() < Unit::zero() ? duration::min() : duration::zero()) &&
    saturating_duration{Unit{3}} == Unit{3} && *optional_duration{Unit::max()} == duration::max() &&
    *optional_duration{std::optional{Unit::max()}} == duration::max();

static_assert(saturates<chrono::nanoseconds> && saturates<chrono::microseconds> &&
              saturates<chrono::milliseconds> && saturates<chrono::seconds> &&
              saturates<chrono::minutes> && saturates<chrono::hours> && saturates<chrono::days> &&
              saturates<chrono::years> && saturates<chrono::duration<std::uint64_t, std::nano>> &&
              saturates<chrono::duration<std::uint64_t>> &&
              saturates<chrono::duration<std::int32_t, std::ratio<60>>>);
static_assert(saturating_duration{9'223'372'036s} == 9'223'372'036s);
static_assert(saturating_duration{9'223'372'037s} == duration::max());
static_assert(saturating_duration{-9'223'372'036s} == -9'223'372'036s);
static_assert(saturating_duration{-9'223'372'037s} == duration::min());
static_assert(!std::convertible_to<int, saturating_duration>);

template <class Unit>
task<> check_never_ends(Unit longest) {
  const auto slept = co_await when_any(sleep_for(longest), sleep_for(1ms));
  CHECK(std::get<0>(slept.results) == errc::cancelled);
  const result<void> in_time = co_await with_timeout(longest, sleep_for(1ms));
  CHECK(in_time);
  const result<void> shielded = co_await test::already_stopped(shield(longest, sleep_for(1ms)));
  CHECK(shielded);
}

template <class Unit>
task<> check_ends_at_once(Unit negative) {
  const result<void> slept = co_await sleep_for(negative);
  CHECK(slept);
  const result<void> late = co_await with_timeout(negative, test::forever());
  CHECK(late == errc::timed_out);
  const result<void> shielded = co_await test::already_stopped(shield(negative, test::forever()));
  CHECK(shielded == errc::cancelled);
}

TASK_TEST_CASE("a duration too long to count never ends, and one too negative ends at once") {
  co_await check_never_ends(duration::max());
  co_await check_never_ends(chrono::milliseconds::max());
  co_await check_never_ends(chrono::seconds::max());
  co_await check_never_ends(chrono::years{300});
  co_await check_never_ends(chrono::duration<std::uint64_t, std::nano>::max());
  co_await check_ends_at_once(duration::min());
  co_await check_ends_at_once(chrono::hours::min());
  co_await check_ends_at_once(chrono::years{-300});
}

TEST_CASE("timers fire under any limit on spinning") {
  for (const chrono::seconds limit : {chrono::seconds::max(), chrono::seconds::min()}) {
    test::run([] { return check_never_ends(chrono::seconds::max()); }, {.spin_limit = limit});
  }
}

struct own_duration_type {
  operator duration() const { return 2ms; }
};

TASK_TEST_CASE("calls take braces, options and a user's own type, and have addresses") {
  const reactor_options options;
  (co_await sleep_for({})).value();
  (co_await sleep_for(options.spin_limit)).value();
  (co_await sleep_for(own_duration_type{})).value();
  const auto sleep = &sleep_for;
  (co_await sleep(1us)).value();

  using work = task<result<void>>;
  work (*const typed)(duration, work) = &with_timeout;
  const auto deduced = &shield<work>;
  const result<void> late = co_await typed(1us, deduced({}, shield({}, test::forever())));
  CHECK(late == errc::timed_out);
  const result<void> at_once = co_await with_timeout({}, test::forever());
  CHECK(at_once == errc::timed_out);
  const result<void> own = co_await with_timeout(own_duration_type{}, test::forever());
  CHECK(own == errc::timed_out);
}

TEST_CASE("an option is used as a plain duration is") {
  reactor_options options{.spin_limit = 5ms};
  auto& field = options.spin_limit;
  const auto& constant = field;
  const duration plain = 7ms;

  CHECK(field.count() == 5'000'000);
  field += 2ms;
  field -= 1000us;
  field *= 2;
  field /= 3;
  CHECK(field == 4ms);
  CHECK((field < 1s && 1us < field && field != plain && field <= constant && field > 0.5ms));
  CHECK(((field + 1s) - (2 * field) + (field / 2) + (field % 3ms) + -field) == 995ms);
  CHECK((1s / field == 250 && field / 1ms == 4 && plain / field == 1 && field * 1.5 == 6ms));
  CHECK(time_point{} + field == time_point{4ms});
  CHECK(chrono::duration_cast<chrono::microseconds>(field).count() == 4000);
  CHECK(chrono::ceil<chrono::seconds>(field) == 1s);
  CHECK(chrono::duration<double, std::milli>{field}.count() == 4.0);
  CHECK(fmt::format("{} {:%S}", field, field) == fmt::format("{0} {0:%S}", duration{4ms}));

  for (const bool first : {true, false}) {
    duration variable = plain;
    CHECK((first ? field : plain) == (first ? 4ms : 7ms));
    CHECK((first ? field : variable) == (first ? 4ms : 7ms));
    CHECK((first ? constant : plain) == (first ? 4ms : 7ms));
    CHECK((first ? constant : 7ms) == (first ? 4ms : 7ms));
    CHECK((first ? field : duration::zero()) == (first ? 4ms : 0ms));
  }

  auto copy = field;
  copy = plain - copy;
  CHECK(std::min(copy, plain) == 3ms);
  CHECK(&std::min(plain, field) == &field);
  CHECK(&std::max(field, plain) == &plain);
  CHECK(std::max(field, copy) == 4ms);
  CHECK(std::min<duration>(1s, field) == 4ms);
  CHECK(std::max<duration>(field, 1s) == 1s);
  CHECK(std::clamp(field, plain, 2 * plain) == 7ms);
  CHECK(std::clamp(plain, copy, field) == 4ms);
  CHECK(std::clamp<duration>(field, 1ms, 2ms) == 2ms);
  CHECK(std::min({plain, field, copy}) == 3ms);
  CHECK(std::max({field, plain}) == 7ms);

  std::optional<duration> maybe = field;
  CHECK(maybe == field);
  maybe = copy;
  field = maybe.value_or(field);
  CHECK(field == 3ms);
  duration& bound = field;
  bound = 1s;
  CHECK(std::exchange(field, plain) == 1s);
  field = own_duration_type{};
  CHECK(field == 2ms);
  field = {};
  CHECK(field == decltype(options.spin_limit)::zero());
  field = chrono::hours::max();
  CHECK(field == duration::max());
}

TEST_CASE("an optional option is used as a plain optional duration is") {
  struct {
    optional_duration timeout;
  } options{.timeout = 5ms};
  auto& field = options.timeout;
  const std::optional<duration> none;
  const std::optional<duration> some = 7ms;

  CHECK((field && field->count() == 5'000'000 && field.value_or(1s) == 5ms));
  CHECK((field == 5ms && 6ms > field && field != std::nullopt && field != some));
  CHECK((field != none && field == std::optional{5ms}));
  CHECK(std::min(*field, *some) == 5ms);
  for (const bool first : {true, false}) {
    CHECK(((first ? field : some) == (first ? 5ms : 7ms)));
    CHECK((first ? field : std::nullopt).has_value() == first);
  }

  field = some;
  std::optional<duration> plain = field;
  CHECK((plain == some));
  field = {};
  plain = field;
  CHECK_FALSE(plain);
  const auto copy = field;
  CHECK((field == none && none == field && field == copy && field == std::nullopt));
  CHECK_FALSE((field != none || none != field || field != copy));

  std::optional<duration>& bound = field;
  bound = 1s;
  CHECK((field == 1s));
  field = std::nullopt;
  CHECK_FALSE(field);
  CHECK(field.emplace(chrono::seconds::max()) == duration::max());
  field.reset();
  field = chrono::seconds::min();
  CHECK((field == duration::min()));
}

}  // namespace
}  // namespace adverb
