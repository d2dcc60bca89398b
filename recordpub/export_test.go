package recordpub

// Shrink lowers the limits at which p drops its held records and splits a
// shard, so that small files reach them. Zero keeps a default.
func (p *Publisher) Shrink(holdBudget, shardKeys int) {
	if holdBudget > 0 {
		p.holdBudget = holdBudget
	}
	p.shardKeys = shardKeys
}
