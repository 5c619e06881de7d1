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

// The classes in this header are views into a prepared request. Their setters write directly to the
// request's libibverbs structures, and throw `adverb::exception` while the request is in flight. An
// invalid value is reported when the request is next posted. A view is valid until its request is
// appended to or destroyed.

namespace adverb {

/// One element of a scatter/gather list (an SGE).
class scatter_gather_element {
 public:
  [[nodiscard]] std::uint64_t address() const noexcept { return native_.addr; }
  [[nodiscard]] std::uint32_t length() const noexcept { return native_.length; }
  [[nodiscard]] std::uint32_t local_key() const noexcept { return native_.lkey; }

  /// Sets the address, length and lkey from `slice`. If `slice` is in a pool buffer, that buffer
  /// does not return to its pool before the SGE is set to another slice or the request is
  /// destroyed.
  void set(registered_slice slice) const {
    detail::bind_element(chain_.queue_pair().rules(), kind_, slice, edit(), source_);
  }

  /// The raw setters. Only the device validates their values, and the caller must keep the memory
  /// that they refer to alive. Once the address or lkey has been set this way, or the length
  /// increased, the SGE is sent inline only with `send_flags::inline_data`. If the SGE's slice was
  /// not `cpu_accessible`, the restrictions on such memory apply until the next `set`.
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

/// The location in the peer's memory that a READ, WRITE or atomic accesses.
class rdma_target {
 public:
  [[nodiscard]] std::uint64_t remote_address() const noexcept { return address_; }
  [[nodiscard]] std::uint32_t remote_key() const noexcept { return key_; }

  /// Sets the remote address and rkey. The transfer starts at the beginning of `slice`, and must
  /// fit in `slice`.
  void set(remote_slice slice) const {
    set_remote_address(slice.address());
    key_ = slice.key();
    window_ = slice;
  }

  /// The raw setters. Only the peer validates their values, and a wrong value ends the connection.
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

/// The members that send and receive work requests have in common.
template <class Entry>
class basic_work_request {
 public:
  using entry_type = Entry;

  basic_work_request(detail::prepared_state<Entry>& chain, std::size_t index) noexcept
      : chain_(chain), index_(index) {}

  /// An identifier that the caller chooses, which is returned in the completion. It is not the
  /// `wr_id`, and is never passed to the device.
  [[nodiscard]] std::uint64_t id() const noexcept { return step().id; }
  void set_id(std::uint64_t id) const {
    if (chain_.in_flight()) detail::throw_in_flight();
    step().id = id;
  }

  [[nodiscard]] adverb::opcode opcode() const noexcept { return entry().kind(); }

  [[nodiscard]] std::size_t element_count() const noexcept { return step().elements.size(); }

  /// Returns a view of one SGE. Throws `adverb::exception` if `index` is out of range.
  [[nodiscard]] scatter_gather_element sge(std::size_t index) const {
    if (index >= element_count()) detail::throw_bad_index(index, element_count());
    return {chain_, opcode(), step().elements[index], step().sources[index]};
  }

  /// Returns this work request's completion from the last time that the chain was posted. It is
  /// empty unless the work request has succeeded.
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

/// A work request for the send queue. Calling a setter or `rdma()` that does not apply to its
/// opcode throws `adverb::exception`.
class send_work_request : public basic_work_request<detail::send_entry> {
 public:
  using basic_work_request::basic_work_request;

  [[nodiscard]] send_flags flags() const noexcept { return step().flags; }
  void set_flags(send_flags flags) const;

  [[nodiscard]] rdma_target rdma() const;

  /// The immediate data, in host byte order. Setting or clearing it switches a SEND or WRITE to the
  /// opcode with or without immediate data.
  [[nodiscard]] std::optional<std::uint32_t> immediate() const noexcept;
  void set_immediate(std::optional<std::uint32_t> immediate) const;

  /// The rkey that a SEND invalidates at the peer. Setting a key switches the opcode to SEND with
  /// invalidate, and clearing it switches to a plain SEND. A SEND can't have both a key and
  /// immediate data, so each setter overrides the other.
  ///
  /// The key must be that of a type 2 memory window or a fast registration at the peer, such as
  /// kernel clients provide. Any other key ends the connection. Posting fails with `unsupported` if
  /// the device lacks `device_capabilities::remote_invalidation`.
  [[nodiscard]] std::optional<std::uint32_t> invalidated_key() const noexcept;
  void set_invalidated_key(std::optional<std::uint32_t> key) const;

  void set_addend(std::uint64_t addend) const;
  void set_compare_swap(std::uint64_t expected, std::uint64_t desired) const;
};

}  // namespace adverb
