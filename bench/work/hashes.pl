# usage: hashes.pl TURNS. Fills, sorts and drops hashes of strings.
my $total = 0;
for my $turn (1 .. $ARGV[0]) {
    my %words;
    push @{ $words{"word" . ($_ * 7919 % 40009)} }, "x" x ($_ % 90) for 1 .. 80000;
    $total += length join ",", sort keys %words;
}
print "$total\n";
