#pragma once

#include "support/connection.hpp"

#include <cstdint>

namespace adverb::test {

/// Which allocations by `new` fail, on the threads that are subject to that.
struct heap_fault {
  enum class kind : bool { once, from_then_on };

  std::int64_t first = 0;  ///< Counted from 0.
  kind lasts = kind::once;

  void begin() const noexcept;
  /// The same, with the calling thread subject to it too.
  void begin_here() const noexcept;
  /// Whether to check afterwards that all works again, which in the VM takes long.
  [[nodiscard]] bool deserves_second_visit() const noexcept { return !in_vm() || first % 8 == 0; }
  /// Says whether any allocation has failed.
  static bool end() noexcept;
};

/// For the rest of this thread's life.
void subject_to_failures() noexcept;

/// Calls `trial(fault)` with each allocation in turn as the first to fail, until it says that there
/// was no such allocation. It does so for both kinds of fault, and gives the number of trials.
template <class Trial>
int for_each_fault(Trial trial) {
  int trials = 0;
  for (const auto lasts : {heap_fault::kind::once, heap_fault::kind::from_then_on}) {
    // The VM takes a hundred times as long to connect, and the second kind fails more.
    if (in_vm() && lasts == heap_fault::kind::once && scaled(0, 1) == 0) continue;
    for (heap_fault fault{0, lasts};; ++fault.first, ++trials) {
      INFO("allocation ", fault.first,
           std::string{lasts == heap_fault::kind::once ? " alone" : " and all later"});
      // A hang is within one trial. How long all of them take depends on the machine.
      restart_watchdog();
      if (!trial(fault)) break;
    }
  }
  return trials;
}

}  // namespace adverb::test
