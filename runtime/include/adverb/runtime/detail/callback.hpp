#pragma once

namespace adverb::detail {

/// A member function bound to its object. It is two pointers, and never allocates.
template <class... Args>
class callback {
 public:
  template <auto Method, class Owner>
  static callback to(Owner* owner) noexcept {
    return {owner, [](void* self, Args... args) { (static_cast<Owner*>(self)->*Method)(args...); }};
  }

  void operator()(Args... args) const { call_(owner_, args...); }

 private:
  using function = void (*)(void*, Args...);

  callback(void* owner, function call) noexcept : owner_(owner), call_(call) {}

  void* owner_;
  function call_;
};

}  // namespace adverb::detail
