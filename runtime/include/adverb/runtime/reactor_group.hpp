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
  /// The number of reactors, up to 1024. 0 means one for each entry of `cpus`, or, if `cpus` is
  /// empty, one for each CPU that the calling thread may run on.
  std::size_t count = 0;
  reactor_options reactor;
  /// The CPUs to pin the reactors to, assigned round-robin. The calling thread must be allowed to
  /// run on each of them.
  std::vector<std::size_t> cpus = {};
};

/// A group of reactors, each on its own thread. Send work to them with `run_on` and `submit`. The
/// threads block all signals except faults such as SIGSEGV.
///
/// If `cpus` is empty, the threads are pinned only when there is exactly one reactor for each CPU
/// that the creating thread may run on. With any other count, the kernel schedules the threads
/// among those CPUs, since only the kernel knows which CPUs other processes keep busy.
///
/// If a task that was spawned on one of these reactors throws, the program terminates, because no
/// caller can catch the exception.
class reactor_group : detail::pinned {
 public:
  /// Returns once every reactor is running. Throws `adverb::exception` if a reactor can't start.
  explicit reactor_group(reactor_group_options options = {});

  /// Cancels the tasks of every reactor, and blocks until they have finished. No task may be
  /// waiting for the calling thread, or the destructor deadlocks.
  ~reactor_group();

  [[nodiscard]] std::size_t size() const noexcept { return members_.size(); }
  /// Returns the mailbox of one reactor. `index` must be less than `size()`.
  [[nodiscard]] const mailbox& operator[](std::size_t index) const noexcept;
  /// Returns the index of the calling thread's reactor, or nothing if it is not in this group.
  [[nodiscard]] std::optional<std::size_t> current_index() const noexcept;

 private:
  class member;
  std::vector<std::unique_ptr<member>> members_;
};

}  // namespace adverb
