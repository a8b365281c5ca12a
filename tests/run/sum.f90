! Sums complex values in place, and prints whether the result is exact.
program sum
  use mpi
  implicit none
  complex(kind(1d0)), parameter :: third = cmplx(1d0 / 3, -2d0 / 3, kind(1d0))
  complex(kind(1d0)) :: x(4000)
  integer :: rank, error

  call mpi_init(error)
  call mpi_comm_rank(mpi_comm_world, rank, error)
  x = 0
  if (rank == 0) x = third
  call mpi_allreduce(mpi_in_place, x, size(x), mpi_double_complex, mpi_sum, mpi_comm_world, error)
  if (rank == 0 .and. maxval(abs(x - third)) > 1d-6) print '(a)', 'sums/fortran wrong'
  if (rank == 0 .and. maxval(abs(x - third)) <= 1d-6) &
    print '(2a)', 'sums/fortran ', merge('close', 'exact', maxval(abs(x - third)) > 0)
  call mpi_finalize(error)
end program
