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

/// The way into a reactor from other threads. It may be copied to any thread, and may outlive the
/// reactor.
class mailbox {
 public:
  explicit mailbox(std::shared_ptr<detail::mail_queue> mail_queue) noexcept
      : mail_(std::move(mail_queue)) {}

  /// Has the reactor's thread call `function`, which may be move-only and must not throw. One
  /// thread's posts run in order. Returns false if the reactor is gone; after true, the call is
  /// made, at the latest while the reactor is destroyed.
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
