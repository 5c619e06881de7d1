#pragma once

#include <adverb/runtime/detail/pinned.hpp>
#include <adverb/verbs/device.hpp>

#include <cstdint>
#include <memory>
#include <random>

namespace adverb::detail {

/// The source of every choice in a simulation. The standard's distributions differ between
/// libraries, so it uses none.
class random_source {
 public:
  explicit random_source(std::uint64_t seed) noexcept : engine_(seed) {}

  std::uint64_t below(std::uint64_t limit) noexcept { return limit == 0 ? 0 : engine_() % limit; }
  /// Never true for a count of 0.
  bool one_in(std::uint64_t count) noexcept { return count > 0 && below(count) == 0; }

 private:
  std::mt19937_64 engine_;
};

/// Where the built-in device is to behave as some other does, or worse.
struct device_quirks {
  random_source random;
  /// A SEND or WRITE completes once the link has it, and there is no retry, immediate or atomic.
  bool like_iwarp = false;
  /// It grants small queues, flushes nothing, and arms a queue only at its next poll.
  bool minimal_nic = false;
  std::uint64_t refuses_one_post_in = 0;
  std::uint64_t fails_one_registration_in = 0;
};

/// While it lives, this thread has one device: the built-in one, with these quirks.
class simulated_device : pinned {
 public:
  explicit simulated_device(std::shared_ptr<device_quirks> quirks);
  ~simulated_device();

  /// Null outside a simulation.
  [[nodiscard]] static const device* of_this_thread() noexcept;

  /// Hardware goes on while the reactor sleeps: the completions that were on their way arrive.
  void work_alone() noexcept;

 private:
  device device_;
};

}  // namespace adverb::detail
