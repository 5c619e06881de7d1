#pragma once

#include <adverb/verbs/detail/prepared_state.hpp>
#include <adverb/verbs/flags.hpp>
#include <adverb/verbs/registered_slice.hpp>
#include <adverb/verbs/remote_slice.hpp>
#include <adverb/verbs/work_completion.hpp>

#include <infiniband/verbs.h>

#include <cstddef>
#include <cstdint>
#include <optional>

// Views into a prepared request. Their setters write straight into its native structures, and
// throw `adverb::exception` while it is in flight. What is wrong with a value is reported when the
// request is next posted. A view is valid until its request is appended to or destroyed.

namespace adverb {

/// One element of a scatter/gather list.
class scatter_gather_element {
 public:
  [[nodiscard]] std::uint64_t address() const noexcept { return native_.addr; }
  [[nodiscard]] std::uint32_t length() const noexcept { return native_.length; }
  [[nodiscard]] std::uint32_t local_key() const noexcept { return native_.lkey; }

  /// Sets all three, and holds a pool buffer until the element is next set to a slice.
  void set(registered_slice slice) const {
    detail::bind_element(chain_.queue_pair().rules(), kind_, slice, edit(), source_);
  }

  /// Only the device checks raw values, and memory that is named by them is the caller's to keep.
  /// An element that was moved or lengthened so is inlined only on demand. If its slice was not
  /// `cpu_accessible`, it keeps the rules for such memory until it is next set to a slice.
  void set_address(std::uint64_t address) const { edit_raw().addr = address; }
  void set_local_key(std::uint32_t key) const { edit_raw().lkey = key; }
  void set_length(std::uint32_t length) const {
    (length <= source_.cpu_readable_bytes ? edit() : edit_raw()).length = length;
  }

 private:
  template <class>
  friend class basic_work_request;

  scatter_gather_element(detail::prepared_base& chain, opcode kind, ibv_sge& native,
                         detail::element_source& source) noexcept
      : chain_(chain), kind_(kind), native_(native), source_(source) {}

  [[nodiscard]] ibv_sge& edit() const {
    chain_.begin_edit();
    return native_;
  }

  [[nodiscard]] ibv_sge& edit_raw() const {
    ibv_sge& native = edit();
    source_.cpu_readable_bytes = 0;
    if (!source_.bars_cpu || source_.problem == detail::post_error::too_long) {
      source_.problem = detail::post_error::none;
    }
    return native;
  }

  detail::prepared_base& chain_;
  opcode kind_;
  ibv_sge& native_;
  detail::element_source& source_;
};

/// Where in the peer's memory a READ, WRITE or atomic goes.
class rdma_target {
 public:
  [[nodiscard]] std::uint64_t remote_address() const noexcept { return address_; }
  [[nodiscard]] std::uint32_t remote_key() const noexcept { return key_; }

  /// The transfer starts at the start of `slice`, and must fit in it.
  void set(remote_slice slice) const {
    set_remote_address(slice.address());
    key_ = slice.key();
    window_ = slice;
  }

  /// Only the peer checks raw values, and it answers a wrong one by ending the connection.
  void set_remote_address(std::uint64_t address) const {
    chain_.begin_edit();
    address_ = address;
    window_.reset();
  }

  void set_remote_key(std::uint32_t key) const {
    chain_.begin_edit();
    key_ = key;
  }

 private:
  friend class send_work_request;

  rdma_target(detail::prepared_base& owner, std::uint64_t& address, std::uint32_t& key,
              std::optional<remote_slice>& window) noexcept
      : chain_(owner), address_(address), key_(key), window_(window) {}

  detail::prepared_base& chain_;
  std::uint64_t& address_;
  std::uint32_t& key_;
  std::optional<remote_slice>& window_;
};

/// What the work requests of both queues have.
template <class Entry>
class basic_work_request {
 public:
  using entry_type = Entry;

  basic_work_request(detail::prepared_state<Entry>& chain, std::size_t index) noexcept
      : chain_(chain), index_(index) {}

  /// The caller's own number, which comes back in the completion. The device never sees it.
  [[nodiscard]] std::uint64_t id() const noexcept { return step().id; }
  void set_id(std::uint64_t id) const {
    if (chain_.in_flight()) detail::throw_in_flight();
    step().id = id;
  }

  [[nodiscard]] adverb::opcode opcode() const noexcept { return entry().kind(); }

  [[nodiscard]] std::size_t element_count() const noexcept { return step().elements.size(); }

  /// Throws `adverb::exception` for an index out of range.
  [[nodiscard]] scatter_gather_element sge(std::size_t index) const {
    if (index >= element_count()) detail::throw_bad_index(index, element_count());
    return {chain_, opcode(), step().elements[index], step().sources[index]};
  }

  /// How this work request ended in the chain's last run, once it has succeeded.
  [[nodiscard]] std::optional<work_completion> completion() const noexcept {
    return chain_.completion_of(index_);
  }

  [[nodiscard]] const auto* native_handle() const noexcept { return &entry().native; }

 protected:
  [[nodiscard]] detail::prepared_state<Entry>& chain() const noexcept { return chain_; }
  [[nodiscard]] Entry& entry() const noexcept { return chain_.entries[index_]; }
  [[nodiscard]] detail::prepared_step& step() const noexcept { return chain_.steps[index_]; }

  [[nodiscard]] Entry& edit() const {
    chain_.begin_edit();
    return entry();
  }

 private:
  detail::prepared_state<Entry>& chain_;
  std::size_t index_;
};

using receive_work_request = basic_work_request<detail::receive_entry>;

/// A member that the opcode has no use for throws `adverb::exception`.
class send_work_request : public basic_work_request<detail::send_entry> {
 public:
  using basic_work_request::basic_work_request;

  [[nodiscard]] send_flags flags() const noexcept { return step().flags; }
  void set_flags(send_flags flags) const;

  [[nodiscard]] rdma_target rdma() const;

  /// In host byte order. Setting or clearing it switches a SEND or WRITE to the matching opcode.
  [[nodiscard]] std::optional<std::uint32_t> immediate() const noexcept;
  void set_immediate(std::optional<std::uint32_t> immediate) const;

  /// A key makes a SEND a SEND with invalidate, and none makes it a plain SEND. This and
  /// `set_immediate` replace each other. Posting fails as `unsupported` on a device without
  /// `remote_invalidation`. The key must be that of a peer's type 2 memory window or fast
  /// registration, as kernel clients give out; any other ends the connection.
  [[nodiscard]] std::optional<std::uint32_t> invalidated_key() const noexcept;
  void set_invalidated_key(std::optional<std::uint32_t> key) const;

  void set_addend(std::uint64_t addend) const;
  void set_compare_swap(std::uint64_t expected, std::uint64_t desired) const;
};

}  // namespace adverb
