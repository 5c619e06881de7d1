// Regions and windows.

#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <bit>
#include <map>
#include <span>
#include <utility>

#include "shim/internals.hpp"

#undef ibv_reg_mr
#undef ibv_reg_mr_iova

namespace adverb::test::shim {
namespace {

/// What deregistration has to undo.
struct region_record {
  void* address;
  std::uint32_t assigned_key = 0;
  std::span<std::byte> mapping = {};  ///< Of a dma-buf.
};

struct regions {
  std::map<const ibv_mr*, region_record> records;
};

int refusal(const settings& device, std::size_t length, unsigned access) {
  constexpr unsigned remote = IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_WRITE |
                              IBV_ACCESS_REMOTE_ATOMIC | IBV_ACCESS_MW_BIND;
  if (device.efa && (access & remote) != 0) return EOPNOTSUPP;
  if (device.max_mr_size != 0 && length > device.max_mr_size) return EINVAL;
  return device.registration_error;
}

ibv_mr* register_region(const settings& device, ibv_pd* domain, region_record record,
                        std::size_t length, std::uint64_t iova, unsigned access) {
  if (const int error = refusal(device, length, access)) return refuse(error);
  ibv_mr* const region = REAL(ibv_reg_mr_iova2)(domain, record.address, length, iova, access);
  if (region == nullptr) return nullptr;
  // Soft-iWARP's keys may be any number, so they can't be told from the shim's.
  if (device.reuse_keys && domain->context->device->transport_type != IBV_TRANSPORT_IWARP) {
    assign_key(*region);
    record.assigned_key = region->lkey;
  }
  locked<regions> {
  } -> records[region] = record;
  return region;
}

ibv_mw* allocate_window(ibv_pd* domain, ibv_mw_type type) {
  const shared_settings device = begin(domain->context, {verb::allocate_window});
  if (device->no_windows || device->efa) return refuse(EOPNOTSUPP);
  return provider_of(domain->context).operations.alloc_mw(domain, type);
}

int deallocate_window(ibv_mw* window) {
  begin(window->context, {verb::deallocate_window});
  return provider_of(window->context).operations.dealloc_mw(window);
}

}  // namespace

void replace_window_operations(ibv_context_ops& operations) {
  if (operations.alloc_mw == nullptr) return;
  operations.alloc_mw = allocate_window;
  operations.dealloc_mw = deallocate_window;
}

extern "C" {

ibv_mr* ibv_reg_mr_iova2(ibv_pd* pd, void* addr, std::size_t length, std::uint64_t iova,
                         unsigned access) {
  const shared_settings device =
      begin(pd->context, {.what = verb::register_memory, .size = length, .access = access});
  return register_region(*device, pd, {addr}, length, iova, access);
}

ibv_mr* ibv_reg_mr_iova(ibv_pd* pd, void* addr, std::size_t length, std::uint64_t iova,
                        int access) {
  return ibv_reg_mr_iova2(pd, addr, length, iova, static_cast<unsigned>(access));
}

ibv_mr* ibv_reg_mr(ibv_pd* pd, void* addr, std::size_t length, int access) {
  return ibv_reg_mr_iova(pd, addr, length, reinterpret_cast<std::uintptr_t>(addr), access);
}

ibv_mr* ibv_reg_dmabuf_mr(ibv_pd* pd, std::uint64_t offset, std::size_t length, std::uint64_t iova,
                          int fd, int access) {
  const auto rights = static_cast<unsigned>(access);
  const shared_settings device =
      begin(pd->context,
            {.what = verb::register_memory, .size = length, .access = rights, .dma_buf = true});
  if (!device->dma_buf) return REAL(ibv_reg_dmabuf_mr)(pd, offset, length, iova, fd, access);

  struct stat file{};
  if (::fstat(fd, &file) != 0) return nullptr;
  const auto size = static_cast<std::uint64_t>(file.st_size);
  const auto page = static_cast<std::uint64_t>(::sysconf(_SC_PAGESIZE));
  const std::uint64_t head = offset % page;
  if (iova % page != head || offset > size || length > size - offset) return refuse(EINVAL);
  void* const start = ::mmap(nullptr, head + length, PROT_READ | PROT_WRITE, MAP_SHARED, fd,
                             static_cast<off_t>(offset - head));
  if (start == MAP_FAILED) return nullptr;
  const std::span mapping{static_cast<std::byte*>(start), head + length};
  ibv_mr* const region =
      register_region(*device, pd, {mapping.data() + head, 0, mapping}, length, iova, rights);
  if (region == nullptr) {
    const int error = errno;
    ::munmap(mapping.data(), mapping.size());
    return refuse(error);
  }
  region->addr = std::bit_cast<void*>(offset);
  return region;
}

int ibv_dereg_mr(ibv_mr* mr) {
  begin(mr->context, {.what = verb::deregister_memory, .size = mr->length});
  // Taken out first: once the region is freed, another thread's may get its address.
  auto entry = locked<regions> {
  } -> records.extract(mr);
  if (entry.empty()) return REAL(ibv_dereg_mr)(mr);
  const region_record record = entry.mapped();
  void* const shown = std::exchange(mr->addr, record.address);
  if (const int status = REAL(ibv_dereg_mr)(mr)) {
    mr->addr = shown;
    locked<regions> {
    } -> records.insert(std::move(entry));
    return status;
  }
  if (record.assigned_key != 0) free_key(record.assigned_key);
  if (!record.mapping.empty()) ::munmap(record.mapping.data(), record.mapping.size());
  return 0;
}

}  // extern "C"

}  // namespace adverb::test::shim
