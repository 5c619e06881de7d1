// The data path: work requests go to the device as copies that carry its own keys.

#include <algorithm>
#include <array>
#include <span>

#include "shim/internals.hpp"

namespace adverb::test::shim {
namespace {

/// The most that Soft-RoCE takes.
constexpr int most_elements = 32;

template <class Request>
struct translated {
  Request request;
  std::array<ibv_sge, most_elements> elements;
  ibv_mr bound;
};

void translate_bound_region(ibv_mw_bind_info& binding, ibv_mr& copy) {
  if (binding.mr == nullptr) return;
  copy = *binding.mr;
  copy.lkey = real_local_key(copy.lkey);
  copy.rkey = real_remote_key(copy.rkey);
  binding.mr = &copy;
}

void translate_target(translated<ibv_recv_wr>& /*copy*/) {}

void translate_target(translated<ibv_send_wr>& copy) {
  ibv_send_wr& request = copy.request;
  switch (request.opcode) {
    case IBV_WR_RDMA_READ:
    case IBV_WR_RDMA_WRITE:
    case IBV_WR_RDMA_WRITE_WITH_IMM:
      request.wr.rdma.rkey = real_remote_key(request.wr.rdma.rkey);
      break;
    case IBV_WR_ATOMIC_CMP_AND_SWP:
    case IBV_WR_ATOMIC_FETCH_AND_ADD:
      request.wr.atomic.rkey = real_remote_key(request.wr.atomic.rkey);
      break;
    case IBV_WR_BIND_MW: translate_bound_region(request.bind_mw.bind_info, copy.bound); break;
    default: break;
  }
}

template <class Request>
void translate(const Request& original, translated<Request>& copy) {
  copy.request = original;
  copy.request.next = nullptr;
  translate_target(copy);
  // The device refuses the others.
  if (original.num_sge <= 0 || original.num_sge > most_elements) return;
  copy.request.sg_list = copy.elements.data();
  std::transform(original.sg_list, original.sg_list + original.num_sge, copy.elements.begin(),
                 [](ibv_sge element) {
                   element.lkey = real_local_key(element.lkey);
                   return element;
                 });
}

/// Posts a chain in batches, so that it needs no allocation.
template <class Queue, class Request>
int post(int (*real)(Queue*, Request*, Request**), Queue* queue, Request* first, Request** bad) {
  if (queue->context->device->transport_type == IBV_TRANSPORT_IWARP) return real(queue, first, bad);
  constexpr std::size_t batch = 32;
  std::array<translated<Request>, batch> copies;
  std::array<Request*, batch> originals{};
  while (first != nullptr) {
    std::size_t count = 0;
    for (; first != nullptr && count < batch; first = first->next, ++count) {
      originals[count] = first;
      translate(*first, copies[count]);
      if (count > 0) copies[count - 1].request.next = &copies[count].request;
    }
    Request* refused = nullptr;
    const int status = real(queue, &copies[0].request, &refused);
    for (std::size_t index = 0; index < count; ++index) {
      if (refused == &copies[index].request) *bad = originals[index];
    }
    if (status != 0) return status;
  }
  return 0;
}

template <class Queue>
int post_receives(int (*real)(Queue*, ibv_recv_wr*, ibv_recv_wr**), Queue* queue,
                  ibv_recv_wr* first, ibv_recv_wr** bad) {
  const int status = post(real, queue, first, bad);
  if (!settings_of(queue->context)->scatter_to_cqe) return status;
  const ibv_recv_wr* const end = status != 0 ? *bad : nullptr;
  for (; first != nullptr && first != end; first = first->next) note_receive(queue, *first);
  return status;
}

int post_send(ibv_qp* qp, ibv_send_wr* first, ibv_send_wr** bad) {
  check_posting_thread(qp);
  return post(provider_of(qp->context).operations.post_send, qp, first, bad);
}

int post_recv(ibv_qp* qp, ibv_recv_wr* first, ibv_recv_wr** bad) {
  check_posting_thread(qp);
  return post_receives(provider_of(qp->context).operations.post_recv, qp, first, bad);
}

int post_srq_recv(ibv_srq* srq, ibv_recv_wr* first, ibv_recv_wr** bad) {
  return post_receives(provider_of(srq->context).operations.post_srq_recv, srq, first, bad);
}

int bind_mw(ibv_qp* qp, ibv_mw* window, ibv_mw_bind* binding) {
  check_posting_thread(qp);
  ibv_mw_bind copy = *binding;
  ibv_mr region{};
  translate_bound_region(copy.bind_info, region);
  return provider_of(qp->context).operations.bind_mw(qp, window, &copy);
}

int poll_cq(ibv_cq* queue, int room, ibv_wc* into) {
  const int count = provider_of(queue->context).operations.poll_cq(queue, room, into);
  for (const ibv_wc& each : std::span{into, static_cast<std::size_t>(std::max(count, 0))})
    scatter(queue->context, each);
  return count;
}

}  // namespace

void replace_posting_operations(ibv_context_ops& operations) {
  operations.post_send = post_send;
  operations.post_recv = post_recv;
  operations.post_srq_recv = post_srq_recv;
  operations.bind_mw = bind_mw;
  operations.poll_cq = poll_cq;
}

}  // namespace adverb::test::shim
