#pragma once

#include <adverb/runtime/detail/pinned.hpp>

namespace adverb::detail {

/// The links of an element of an `intrusive_list`. The destructor removes the element from its
/// list.
class list_node {
 public:
  list_node() = default;
  /// The new node is unlinked. Awaiters are moved only before they start to wait, so a move does
  /// not need to transfer list membership.
  list_node(list_node&& /*other*/) noexcept {}
  list_node& operator=(list_node&&) = delete;
  ~list_node() { unlink(); }

  [[nodiscard]] bool linked() const noexcept { return next_ != nullptr; }

  void unlink() noexcept {
    if (!linked()) return;
    previous_->next_ = next_;
    next_->previous_ = previous_;
    next_ = nullptr;
  }

 private:
  template <class>
  friend class intrusive_list;

  void link_before(list_node& next) noexcept {
    previous_ = next.previous_;
    next_ = &next;
    previous_->next_ = this;
    next.previous_ = this;
  }

  list_node* next_ = nullptr;
  list_node* previous_ = nullptr;
};

/// A doubly linked list of objects that derive from `list_node`. The list does not own them.
template <class T>
class intrusive_list : pinned {
 public:
  class iterator {
   public:
    explicit iterator(list_node* node) noexcept : node_(node) {}
    T& operator*() const noexcept { return static_cast<T&>(*node_); }
    iterator& operator++() noexcept {
      node_ = node_->next_;
      return *this;
    }
    iterator& operator--() noexcept {
      node_ = node_->previous_;
      return *this;
    }
    bool operator==(const iterator&) const = default;

   private:
    list_node* node_;
  };

  intrusive_list() noexcept { ends_.next_ = ends_.previous_ = &ends_; }
  ~intrusive_list() {
    while (!empty()) pop_front();
  }

  [[nodiscard]] bool empty() const noexcept { return ends_.next_ == &ends_; }
  [[nodiscard]] iterator begin() noexcept { return iterator{ends_.next_}; }
  [[nodiscard]] iterator end() noexcept { return iterator{&ends_}; }
  [[nodiscard]] T& front() noexcept { return *begin(); }
  [[nodiscard]] T& back() noexcept { return static_cast<T&>(*ends_.previous_); }

  void push_back(T& item) noexcept { static_cast<list_node&>(item).link_before(ends_); }
  void push_front(T& item) noexcept { static_cast<list_node&>(item).link_before(*ends_.next_); }

  /// Moves all elements of `other` to the back of this list.
  void take_all_of(intrusive_list& other) noexcept {
    if (other.empty()) return;
    other.ends_.next_->previous_ = ends_.previous_;
    ends_.previous_->next_ = other.ends_.next_;
    other.ends_.previous_->next_ = &ends_;
    ends_.previous_ = other.ends_.previous_;
    other.ends_.next_ = other.ends_.previous_ = &other.ends_;
  }

  T& pop_front() noexcept {
    list_node& first = *ends_.next_;
    ends_.next_ = first.next_;
    first.next_->previous_ = &ends_;
    first.next_ = nullptr;
    return static_cast<T&>(first);
  }

 private:
  list_node ends_;
};

}  // namespace adverb::detail
