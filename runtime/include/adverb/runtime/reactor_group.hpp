#pragma once

#include <adverb/runtime/detail/pinned.hpp>
#include <adverb/runtime/mailbox.hpp>
#include <adverb/runtime/reactor.hpp>

#include <cstddef>
#include <memory>
#include <optional>
#include <vector>

namespace adverb {

struct reactor_group_options {
  /// How many reactors, up to 1024. 0 gives one for each of `cpus`, or without those for each CPU
  /// that this thread may run on.
  std::size_t count = 0;
  reactor_options reactor;
  /// The CPUs to which the reactors are pinned, in turn. This thread must be allowed to run on
  /// them.
  std::vector<std::size_t> cpus = {};
};

/// Reactors with a thread each. Reach them with `run_on` and `submit`. Their threads take no
/// signals.
///
/// Unless `cpus` names some, they are pinned only if there is exactly one for each CPU that the
/// creating thread may run on. Otherwise the kernel places them among those CPUs, since only it
/// knows which ones other processes keep busy.
///
/// A task that is spawned on one of them and throws ends the program, as nobody can catch it.
class reactor_group : detail::pinned {
 public:
  /// Returns once all run. Throws `adverb::exception` if one can't.
  explicit reactor_group(reactor_group_options options = {});

  /// Asks all their tasks to stop, and blocks until those have ended. So none of them may be
  /// waiting for this thread.
  ~reactor_group();

  [[nodiscard]] std::size_t size() const noexcept { return members_.size(); }
  /// The way into one reactor. `index` must be below `size()`.
  [[nodiscard]] const mailbox& operator[](std::size_t index) const noexcept;
  /// The index of the calling thread's reactor, if it is one of these.
  [[nodiscard]] std::optional<std::size_t> current_index() const noexcept;

 private:
  class member;
  std::vector<std::unique_ptr<member>> members_;
};

}  // namespace adverb
