package rewrite

import (
	"bytes"
	"encoding/json"
	"slices"

	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"
)

var managedFieldsPath = []string{"metadata", "managedFields"}

// Disown returns the members that remove the value at path from managedFields, and each entry that has nothing else.
func (o *Object) Disown(path []string) (members []Member) {
	keys := make([]string, len(path))
	for i, key := range path {
		keys[i] = "f:" + key
	}
	sets, emptied := o.fieldSets(), 0
	for i, set := range sets {
		if !bytes.Contains(set, []byte(keys[len(keys)-1])) {
			continue
		}
		entry := []step{{index: i, item: &fieldpath.PathElement{Index: &i}}}
		if rest := setWithout(set, keys); rest != nil {
			entry = append(entry, step{key: "fieldsV1"})
			members = append(members, Member{Path: managedFieldsPath, Value: rest, inItem: entry})
		} else {
			members, emptied = append(members, Member{Path: managedFieldsPath, inItem: entry}), emptied+1
		}
	}
	if emptied > 0 && emptied == len(sets) {
		return []Member{{Path: managedFieldsPath}}
	}
	return members
}

// fieldSets returns the fieldsV1 of each entry of managedFields. That is JSON in every encoding.
func (o *Object) fieldSets() (sets [][]byte) {
	d, isProtobuf := o.doc.(protobufDocument)
	if !isProtobuf {
		for _, entry := range splitOrEmpty(o.Value(managedFieldsPath...)).members {
			set, _ := splitOrEmpty(entry.value).last("fieldsV1")
			sets = append(sets, set)
		}
		return sets
	}
	const metadataField, managedFieldsField, fieldsV1Field = 1, 17, 7
	// What does not parse holds no field.
	metadata, _ := d.object.merged(metadataField)
	for _, i := range metadata.positions(managedFieldsField) {
		entry, _ := metadata[i].message()
		fieldsV1, _ := entry.merged(fieldsV1Field)
		set := fieldsV1.lastBytes(rawField)
		if !json.Valid(set) {
			set = nil
		}
		sets = append(sets, set)
	}
	return sets
}

// setWithout removes a field from a FieldsV1. It returns nil if that leaves only ".", which stands for the parent.
func setWithout(set []byte, keys []string) []byte {
	level := splitOrEmpty(set)
	i := slices.IndexFunc(level.members, func(m member) bool { return m.key == keys[0] })
	if i < 0 {
		return set
	}
	var rest []byte
	if len(keys) > 1 {
		rest = setWithout(level.members[i].value, keys[1:])
	}
	level.members[i].value = rest
	if rest == nil {
		level.members = slices.Delete(level.members, i, i+1)
	}
	if !slices.ContainsFunc(level.members, func(m member) bool { return m.key != "." }) {
		return nil
	}
	return jsonSyntax{}.join(level)
}
