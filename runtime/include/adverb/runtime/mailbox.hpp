#pragma once

#include <adverb/runtime/detail/intrusive_list.hpp>

#include <concepts>
#include <memory>
#include <utility>

namespace adverb {

namespace detail {

class mail_queue;

class mail_item : public list_node {
 public:
  mail_item() = default;
  mail_item(mail_item&&) = delete;
  virtual ~mail_item() = default;
  virtual void deliver() noexcept = 0;
};

template <class Function>
class function_mail final : public mail_item {
 public:
  explicit function_mail(Function function) : function_(std::move(function)) {}
  void deliver() noexcept override { function_(); }

 private:
  Function function_;
};

template <std::invocable Function>
std::unique_ptr<mail_item> make_mail(Function function) {
  return std::make_unique<function_mail<Function>>(std::move(function));
}

}  // namespace detail

/// A handle through which other threads pass work to a reactor. It may be copied to any thread, and
/// may outlive the reactor.
class mailbox {
 public:
  explicit mailbox(std::shared_ptr<detail::mail_queue> mail_queue) noexcept
      : mail_(std::move(mail_queue)) {}

  /// Queues `function` to be called on the reactor's thread. `function` may be move-only, and must
  /// not throw. Functions that are posted from one thread run in the order of posting.
  /// Returns: false if the reactor no longer exists. True guarantees that `function` will be
  /// called, at the latest in the reactor's destructor.
  template <std::invocable Function>
  bool post(Function function) const {
    return send(detail::make_mail(std::move(function)));
  }

 private:
  friend detail::mail_queue;
  [[nodiscard]] bool send(std::unique_ptr<detail::mail_item> item) const noexcept;

  std::shared_ptr<detail::mail_queue> mail_;
};

}  // namespace adverb
