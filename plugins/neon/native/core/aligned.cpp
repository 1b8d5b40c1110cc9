#include "core/aligned.hpp"

#include <sys/mman.h>
#include <unistd.h>

#include <cstdint>
#include <memory>
#include <new>

namespace opdock {
namespace {

constexpr std::align_val_t kAlignment{kCacheLine};
constexpr Index kHugePage = 2 << 20;
constexpr Index kSlabBytes = 8 * kHugePage;
/// A model with no block this large is not worth a huge page, which takes time to clear.
constexpr Index kSmallestOpeningSlab = 128 * 1024;

/// A sanitizer sees overruns only on the heap.
#if defined(MADV_HUGEPAGE) && !defined(OPDOCK_SANITIZED)
constexpr int kHugePageAdvice = MADV_HUGEPAGE;
constexpr std::size_t kSmallestInSlab = 32 * 1024;
#else
constexpr int kHugePageAdvice = MADV_NORMAL;
constexpr std::size_t kSmallestInSlab = SIZE_MAX;
#endif

/// The bytes from `data` up to the next multiple of `alignment`.
Index gap(const std::byte* data, Index alignment) {
  return static_cast<Index>(-reinterpret_cast<std::uintptr_t>(data) % alignment);
}

/// Address space that is handed out from its start. Only what is in use takes memory.
class Slab {
 public:
  explicit Slab(Index bytes) : bytes_(bytes + kHugePage) {
    void* data = mmap(nullptr, bytes_, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (data == MAP_FAILED) throw std::bad_alloc();
    madvise(data, bytes_, kHugePageAdvice);
    data_ = static_cast<std::byte*>(data);
    used_ = gap(data_, kHugePage);
  }
  Slab(const Slab&) = delete;
  ~Slab() { munmap(data_, bytes_); }

  Index room() const { return bytes_ - used_; }
  std::byte* take(Index bytes) { return data_ + (used_ += bytes) - bytes; }

 private:
  std::byte* data_;
  Index bytes_;
  Index used_;
};

/// The cache line before a block holds one of these, so a slab lasts as long as its blocks. It is
/// null before a block on the heap.
using Owner = std::shared_ptr<Slab>;

}  // namespace

void* allocate_aligned(std::size_t bytes) {
  if (bytes < kSmallestInSlab) return ::operator new(bytes, kAlignment);
  thread_local std::weak_ptr<Slab> latest;
  const Index size = kCacheLine + round_up(static_cast<Index>(bytes), kCacheLine);
  Owner slab = latest.lock();
  if (slab ? slab->room() < size : size >= kSmallestOpeningSlab) {
    latest = slab = std::make_shared<Slab>(greater(size, kSlabBytes));
  }
  auto* block = slab ? slab->take(size) : static_cast<std::byte*>(::operator new(size, kAlignment));
  new (block) Owner(std::move(slab));
  return block + kCacheLine;
}

void free_aligned(void* data, std::size_t bytes) {
  if (bytes < kSmallestInSlab) return ::operator delete(data, kAlignment);
  auto* block = static_cast<std::byte*>(data);
  const Owner slab = std::move(*reinterpret_cast<Owner*>(block - kCacheLine));
  if (!slab) return ::operator delete(block - kCacheLine, kAlignment);
  // The slab may outlive this block, whose whole pages go back to the system now.
  const Index page = sysconf(_SC_PAGESIZE), skipped = gap(block, page);
  const Index pages = (static_cast<Index>(bytes) - skipped) / page;
  if (pages > 0) madvise(block + skipped, pages * page, MADV_DONTNEED);
}

}  // namespace opdock
