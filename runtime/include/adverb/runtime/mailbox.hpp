#pragma once

#include <adverb/runtime/detail/pinned.hpp>

#include <concepts>
#include <memory>
#include <utility>

namespace adverb {

namespace detail {

class mail_queue;

class letter : pinned {
 public:
  virtual ~letter() = default;
  virtual void deliver() noexcept = 0;
};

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
    return send(std::make_unique<call<Function>>(std::move(function)));
  }

 private:
  template <class Function>
  class call final : public detail::letter {
   public:
    explicit call(Function function) : function_(std::move(function)) {}
    void deliver() noexcept override { function_(); }

   private:
    Function function_;
  };

  [[nodiscard]] bool send(std::unique_ptr<detail::letter> letter) const;

  std::shared_ptr<detail::mail_queue> mail_;
};

}  // namespace adverb
