! OpenACC in Fortran: a stencil with a reduction and a device routine, and a loop whose last store goes astray.
module kernels
    implicit none
contains
    pure real(8) function average(grid, n, i, j)
        !$acc routine seq
        integer, value :: n, i, j
        real(8), intent(in) :: grid(n, n)
        average = (grid(i - 1, j) + grid(i + 1, j) + grid(i, j - 1) + grid(i, j + 1)) / 4
    end function

    ! Each average in a plane is its own point's value, so the sum is known.
    real(8) function sum_of_averages(n) result(total)
        integer, value :: n
        real(8) :: grid(n, n)
        integer :: i, j
        grid = reshape([((i + j, i = 1, n), j = 1, n)], [n, n])
        total = 0
        !$acc parallel loop gang copyin(grid) reduction(+:total)
        do j = 2, n - 1
            !$acc loop vector reduction(+:total)
            do i = 2, n - 1
                total = total + average(grid, n, i, j)
            end do
        end do
    end function

    subroutine number(values, n, stray)
        integer, value :: n, stray
        integer :: values(n), i
        !$acc parallel loop present(values) ! LAUNCHED
        do i = 1, n
            values(i + i / n * stray) = i ! FAULT out-of-bounds global write 4 count=-
        end do
    end subroutine
end module

program test_openacc
    use kernels
    implicit none
    character(4) :: variant
    integer :: values(100) = 0, bad

    call get_command_argument(1, variant)
    bad = merge(1, 0, variant == 'bad')
    print '(a)', 'begin openacc'
    if (nint(sum_of_averages(101)) /= 99 * 99 * 102) print '(a)', 'FAILED the sum of averages is wrong'
    !$acc enter data copyin(values)
    call number(values, 100, 16 * bad)
    !$acc exit data copyout(values)
    if (sum(values) /= 5050 - 100 * bad) print '(a)', 'FAILED the numbers are wrong'
    print '(a)', 'end openacc'
end program
! CASE(openacc)
