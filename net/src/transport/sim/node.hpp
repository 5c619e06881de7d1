#pragma once

#include <adverb/runtime/clock.hpp>
#include <adverb/runtime/detail/stop_boundary.hpp>
#include <adverb/runtime/task.hpp>

#include <functional>
#include <optional>
#include <string>

namespace adverb::detail::sim {

/// A simulated process: the tasks below one main task, which is started again after an outage.
class node : pinned {
 public:
  node(std::string name, node_id id) noexcept : name_(std::move(name)), id_(id) {}

  task<void> run(std::function<task<void>()> main);

  /// These ask its tasks to stop. They do nothing while it is not running.
  void restart(duration downtime) noexcept;
  void crash(duration downtime) noexcept;

  [[nodiscard]] const std::string& name() const noexcept { return name_; }
  /// Its tasks may still be ending, but nothing of theirs may reach a link.
  [[nodiscard]] bool has_crashed() const noexcept { return has_crashed_; }

 private:
  task<void> run_once(const std::function<task<void>()>& main);

  std::string name_;
  node_id id_;
  bool is_in_use_ = false;
  bool has_crashed_ = false;
  stop_boundary* running_ = nullptr;
  std::optional<duration> downtime_;
};

}  // namespace adverb::detail::sim
