topic: {id: parts, subject: rows, batch_size: 3}
state: {property: id, deletes: true}
format:
  Part: {name: id, conversion: {type: lowercase}}
  Price: {name: price, conversion: {type: numeric}}
  Counted: {name: counted, conversion: {type: datetime, format: '%Y-%m-%d'}}
